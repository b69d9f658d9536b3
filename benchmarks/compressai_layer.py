"""CompressAI's own GDN layer, from `pip install --no-deps compressai`.

The whole package would need NumPy 1 and torchvision, but the layer needs only PyTorch.
"""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from unittest.mock import patch


def gdn_class():
    """Give the class, without running its packages' `__init__.py`."""
    if (spec := importlib.util.find_spec("compressai")) is None:
        raise ModuleNotFoundError("run: pip install --no-deps compressai", name="compressai")
    importlib.import_module("torch")  # It must outlive the patch.
    packages = {
        name: ModuleType(name) for name in ("compressai", "compressai.layers", "compressai.ops")
    }
    for name, package in packages.items():
        package.__path__ = [str(Path(spec.origin).parents[1].joinpath(*name.split(".")))]
    with patch.dict(sys.modules, packages):
        return importlib.import_module("compressai.layers.gdn").GDN
