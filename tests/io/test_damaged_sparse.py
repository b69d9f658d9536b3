"""A sparse matrix whose structure is damaged never reaches SciPy's compiled code."""

import anndata
import h5py
import numpy as np
import pytest
from scipy import sparse

from entroscale.io import read_table

MATRIX = sparse.random_array((40, 40), density=0.3, rng=0)
DAMAGE = [("indptr", -1, 0), ("indptr", 3, 10**6), ("indices", 5, 10**6), ("indices", 5, -1)]


@pytest.mark.parametrize(("part", "place", "value"), DAMAGE)
@pytest.mark.parametrize("layout", ["csr", "csc", "bsr"])
def test_npz(tmp_path, layout, part, place, value):
    sparse.save_npz(tmp_path / "a.npz", MATRIX.asformat(layout))
    arrays = dict(np.load(tmp_path / "a.npz"))
    arrays[part][place] = value
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        read_table(tmp_path / "a.npz")


@pytest.mark.parametrize(("part", "place", "value"), DAMAGE[::2])
@pytest.mark.parametrize("slot", ["X", "layers/a", "obsm/b", "obsp/c", "raw/X"])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_h5ad(tmp_path, layout, slot, part, place, value):
    matrix = MATRIX.asformat(layout)
    cells = anndata.AnnData(matrix, layers={"a": matrix}, obsm={"b": matrix}, obsp={"c": matrix})
    cells.raw = cells
    cells.write_h5ad(tmp_path / "a.h5ad")
    with h5py.File(tmp_path / "a.h5ad", "r+") as file:
        file[f"{slot}/{part}"][place] = value
    with pytest.raises(ValueError, match="damaged sparse matrix"):
        read_table(tmp_path / "a.h5ad")


@pytest.mark.parametrize("entry", ["4 1 1.0", "0 1 1.0", "1 -1 1.0"])
def test_matrix_market(tmp_path, entry):
    path = tmp_path / "a.mtx"
    path.write_text(f"%%MatrixMarket matrix coordinate real general\n3 3 1\n{entry}\n")
    with pytest.raises(ValueError, match="cannot be read as Matrix Market"):
        read_table(path)
