import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import numpy as np
import entroscale as es
from tests.neighbors.oracle import assert_nearest

X = np.random.default_rng(0).normal(size=(1200, 40)) * 0.8 ** np.arange(40)
assert_nearest(es.nearest_neighbors(X, 30), X)
"""


def test_the_search_is_exact_on_a_processor_without_wide_vectors():
    plain = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run(
        [sys.executable, "-c", SCRIPT], env=plain, cwd=Path(__file__).parents[2], check=True
    )
