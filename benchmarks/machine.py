"""The processor, the instructions that each library uses on it, and the versions."""

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import numpy as np
import psutil
from joblib import cpu_count
from threadpoolctl import threadpool_info

PACKAGES = """
    entroscale numpy scipy numba scikit-learn scikit-learn-intelex openTSNE faiss-cpu pynndescent
    sparse_dot_topn umap-learn manifolds-rs scanpy networkit igraph harmonypy pyod pandas pyarrow
    studenttmixture torch torchdr compressai dask
"""


def import_faiss():
    """Its own OpenBLAS is old, and falls back to SSE on a processor that it does not know."""
    if "OPENBLAS_CORETYPE" not in os.environ and (kernels := _openblas_kernels()):
        os.environ["OPENBLAS_CORETYPE"] = kernels[0]
    import faiss

    return faiss


def describe():
    """Give a Markdown table. The libraries themselves say which instructions they use."""
    memory = psutil.virtual_memory().total / 2**30
    system = f"{platform.system()}, Python {platform.python_version()}"
    rows = {
        "Machine": f"{cpu_count()} cores of {_processor()}, {memory:.0f} GiB, {system}",
        "Instructions": ", ".join(f"{name} {level}" for name, level in _instructions().items()),
        "Versions": ", ".join(map(_with_version, PACKAGES.split())),
    }
    return "\n".join(["| | |", "|---|---|", *(f"| {key} | {text} |" for key, text in rows.items())])


def _processor():
    path = Path("/proc/cpuinfo")
    found = path.exists() and re.search(r"model name\s*: (.*)", path.read_text())
    return found[1] if found else platform.machine()


def _instructions():
    import torch
    from llvmlite.binding import get_host_cpu_name

    faiss = import_faiss()
    return {
        "Numba": os.environ.get("NUMBA_CPU_NAME") or get_host_cpu_name(),
        "NumPy": " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", ["baseline"])),
        "OpenBLAS": " and ".join(_openblas_kernels()),
        "FAISS": faiss.SIMDConfig.get_level_name(),
        "PyTorch": torch.backends.cpu.get_cpu_capability(),
    }


def _openblas_kernels():
    return sorted({pool["architecture"] for pool in threadpool_info() if "architecture" in pool})


def _with_version(package):
    try:
        return f"{package} {version(package)}"
    except PackageNotFoundError:
        return f"no {package}"
