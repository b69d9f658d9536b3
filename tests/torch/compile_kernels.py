"""Compile each Triton kernel for a GPU, with the arguments of its real launches, and run none.

Run as a script, without `TRITON_INTERPRET`, on a compute capability such as 90. It prints one line
of JSON for each kernel.
"""

import json
import sys

import numpy as np
import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from entroscale.device._roots import solve_rows
from entroscale.device._scores import Points
from entroscale.device._triton._roots import fused_roots
from entroscale.device._triton._search import fused_round


def compile_launch(kernel, *arguments, grid, warmup, **named):
    options = {name: named.pop(name) for name in set(named) - set(kernel.arg_names)}
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
    signature, constants, hints = {}, {}, {}
    for parameter in kernel.params:
        value = values[parameter.name]
        # A launch makes a constant of any 1, and notes which pointers and counts 16 divides.
        if parameter.is_constexpr or (isinstance(value, int) and value == 1):
            signature[parameter.name], constants[parameter.name] = "constexpr", value
            continue
        signature[parameter.name] = mangle_type(value)
        if (value.data_ptr() if torch.is_tensor(value) else value) % 16 == 0:
            hints[parameter.num,] = [["tt.divisibility", 16]]
    source = ASTSource(kernel, signature, constants, hints)
    compiled = triton.compile(source, GPUTarget("cuda", int(sys.argv[1]), 32), options)
    product = "wgmma" if sys.argv[1] == "90" else "mma"
    report = {
        "shared_bytes": compiled.metadata.shared,
        "tensor_cores": product in compiled.asm["ptx"],
    }
    print(json.dumps({"kernel": kernel.__name__, **report}))
    return compiled


def launch_all(n_queries, n_columns, k, dtype, squared):
    rows = torch.rand(6000, n_columns, dtype=dtype)
    next(fused_round(Points.of(rows, rows if squared else None), torch.arange(n_queries), k))
    values = torch.rand(n_queries, k + 1, dtype=dtype if squared else torch.float64).sort().values
    solve_rows(
        values,
        np.full(n_queries, 1.5),
        squared=squared,
        dtype=dtype,
        tol=1e-10,
        inner_loop=fused_roots,
    )


if __name__ == "__main__":
    JITFunction.run = compile_launch
    launch_all(1000, 50, 90, torch.float32, squared=False)
    launch_all(1, 200, 1, torch.float64, squared=True)
