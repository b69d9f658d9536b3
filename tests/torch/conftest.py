import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _quick_interpreter(monkeypatch):
    """Triton's interpreter takes as long over a small tile as a large one, and runs on NumPy."""
    from entroscale.device import _triton

    if _triton.INTERPRETED:
        monkeypatch.setattr(_triton, "TILE", 1 << 15)
    with np.errstate(all="ignore" if _triton.INTERPRETED else None):
        yield
