import runpy
from pathlib import Path

from tests.torch.routes import torch


def test_parametric_tsne_places_unseen_digits():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "parametric_tsne.py")
    with torch.random.fork_rng():
        # Two principal components give about 0.6.
        assert example["main"](n_epochs=25) > 0.85
