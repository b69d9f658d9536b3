"""Transformers in files: by themselves, as a bare t model, or inside a coded file."""

from pathlib import Path

from entroscale._core.messages import Message, Parameter
from entroscale.io.coding._coded import (
    CODED_KIND,
    TRANSFORMERS,
    Transformer,
    has_bands,
    stored_transformer,
)
from entroscale.io.saved._archive import read_state, restoring, write_state
from entroscale.radial import Mixture, MultivariateT

_READERS = {each.KIND: each.from_state for each in TRANSFORMERS.values()} | {
    CODED_KIND: stored_transformer
}


def read_transformer(path: Path, unfitted: Transformer) -> Transformer:
    """Read a saved transformer or a coded file's, with the threads of `unfitted`.

    If the file holds a bare t model, the result is `unfitted` itself, using that model.
    """
    kind, state = read_state(path)
    if kind == MultivariateT.__name__:
        with restoring(path):
            model = MultivariateT.from_state(state)
        return unfitted.use_model(model)
    if kind == CODED_KIND and has_bands(state):
        raise ValueError(f"{path} holds locally normalized bands, and no model for other files")
    if kind == Mixture.KIND:
        raise ValueError(f"{path} holds a mixture, but normalization needs a single t model")
    if kind not in _READERS:
        takes = " takes a file from fit or normalize"
        raise ValueError(Message(f"{path} holds {kind!r}, but ", Parameter("model"), takes))
    with restoring(path):
        stored = _READERS[kind](state)
    stored.n_jobs = unfitted.n_jobs
    return stored


def write_transformer(path: Path, transformer: Transformer | Mixture) -> None:
    """Write a fitted transformer or mixture, which `load` opens as its estimator."""
    write_state(path, transformer.KIND, transformer.to_state())
