"""Cells from 10x Genomics' Cell Ranger, whose files have a column for each cell."""

import re
import zlib
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from entroscale._core.messages import Message, Parameter
from entroscale._core.validation import check_sparse
from entroscale.io.tables._choices import Choices
from entroscale.io.tables._matrices import check_sparse_shape, matrix_table
from entroscale.io.tables._matrix_market import read_entries
from entroscale.io.tables._selection import find_column
from entroscale.io.tables._table import Column, Table
from entroscale.io.tables.text._bytes import reopenable
from entroscale.preparation import look_like_counts

_GENES = "Gene Expression"
# Archives put a sample's name before that of each file.
_MATRIX = re.compile(r"(.*)matrix\.mtx(?:\.gz)?", re.IGNORECASE)


class CellTable(Table):
    """A matrix of genes by cells, which has been transposed already."""

    def transposed(self) -> Table:
        return self


def matrices_in(folder: Path) -> list[Path]:
    """Find a folder's matrices. Before version 3, each lay in a folder named for its genome."""
    for pattern in "*.mtx*", "*/*.mtx*":
        found = {
            path.with_name(path.name.removesuffix(".gz")): path for path in folder.glob(pattern)
        }
        if matrices := sorted(path for path in found.values() if lists_beside(path)):
            return matrices
    return []


def lists_beside(matrix: Path) -> tuple[Path, Path] | None:
    """Find the files of features and of barcodes that go with a matrix, if it has both."""
    if not (named := _MATRIX.fullmatch(matrix.name)):
        return None

    def find(*stems: str) -> Path | None:
        names = (f"{named[1]}{stem}.tsv{end}" for stem in stems for end in (".gz", ""))
        return next(filter(Path.is_file, map(matrix.with_name, names)), None)

    features, barcodes = find("features", "genes"), find("barcodes")
    return (features, barcodes) if features and barcodes else None


def read_folder(folder: Path, choices: Choices) -> Table:
    """Read a folder's one matrix."""
    first, *others = matrices = matrices_in(folder)
    if others:
        raise ValueError(f"it holds several matrices. Name one: {', '.join(map(str, matrices))}")
    return read_mtx(first, choices)


def read_mtx(path: Path, choices: Choices) -> Table:
    """Read Matrix Market: as cells if 10x's lists lie beside it, and otherwise as it stands."""
    matrix, banner = read_entries(path)
    if (lists := lists_beside(path)) is None:
        if b"cellranger" in banner and not choices.transpose:
            lack = "Cell Ranger wrote it, so its rows are genes. Put its features.tsv.gz and "
            cure = "barcodes.tsv.gz beside it, or pass "
            raise ValueError(Message(lack, cure, Parameter("transpose")))
        return matrix_table(matrix, choices)
    features, barcodes = map(_fields, lists)
    if matrix.shape == (len(features), len(barcodes)):
        matrix = matrix.T
    elif matrix.shape != (len(barcodes), len(features)):
        raise ValueError(
            f"its matrix is {matrix.shape[0]:,} by {matrix.shape[1]:,}, but {lists[0].name} has "
            f"{len(features):,} lines and {lists[1].name} has {len(barcodes):,}"
        )
    symbols = [fields[:2][-1] for fields in features]
    kinds = [fields[2] if len(fields) > 2 else _GENES for fields in features]
    return _cells(sparse.csr_array(matrix), [row[0] for row in barcodes], symbols, kinds, choices)


def read_h5(path: Path, choices: Choices) -> Table:
    """Read the group `matrix` or, from before version 3, that of one genome."""
    import h5py

    from entroscale.io.tables._hdf5 import read_vector, survey

    survey(path)
    with h5py.File(path) as file:
        groups = [name for name in file if f"{name}/barcodes" in file]
        if choices.part is None and len(groups) > 1:
            several = f"it holds the genomes {', '.join(groups)}: pick one with "
            raise ValueError(Message(several, Parameter("part")))
        chosen = find_column(groups, choices.part or groups[0], Parameter("part"), "genome")
        group = file[groups[chosen]]
        try:
            n_features, n_cells = group["shape"][()].tolist()
            check_sparse_shape(n_cells, n_features)
            arrays = [read_vector(group[name]) for name in ("data", "indices", "indptr")]
            is_new = "features" in group
            symbols = _texts(group["features/name" if is_new else "gene_names"])
            kinds = _texts(group["features/feature_type"]) if is_new else [_GENES] * len(symbols)
            barcodes = _texts(group["barcodes"])
        except (KeyError, TypeError, zlib.error) as error:
            raise ValueError(f"it is damaged, or is not a matrix from 10x: {error}") from error
    if (len(barcodes), len(symbols), len(kinds)) != (n_cells, n_features, n_features):
        raise ValueError("it is damaged: its barcodes and features do not fit its matrix")
    if max(len(arrays[0]), n_features) < 2**31 and arrays[1].max(initial=0) < n_features:
        arrays[1:] = (each.astype(np.int32) for each in arrays[1:])  # The file's are 64 bits wide.
    matrix = sparse.csr_array(tuple(arrays), (n_cells, n_features))
    check_sparse(matrix, "its matrix")
    return _cells(matrix, barcodes, symbols, kinds, choices)


def _fields(path: Path) -> list[list[str]]:
    lines = reopenable(path)().read().decode("utf-8-sig").splitlines()
    return [line.split("\t") for line in lines if line]


def _texts(array: Any) -> list[str]:
    return [each.decode() for each in array[()].tolist()]


def _cells(
    matrix: Any, barcodes: list[str], symbols: list[str], kinds: list[str], choices: Choices
) -> Table:
    """Keep the genes, whose counts are not comparable with those of antibodies or peaks."""
    holds_counts = matrix.dtype.kind in "iu" or look_like_counts(matrix)
    symbols, notes = _distinct(symbols), []
    matrix.data = matrix.data.astype(np.float32 if holds_counts else np.float64, copy=False)
    others = Counter(kind for kind in kinds if kind != _GENES)
    if others and _GENES in kinds and not choices.columns:
        genes = [position for position, kind in enumerate(kinds) if kind == _GENES]
        are_first = genes[-1] == len(genes) - 1  # As Cell Ranger lists them. A slice is quicker.
        matrix = matrix[:, : len(genes)] if are_first else matrix[:, genes]
        symbols = [symbols[position] for position in genes]
        notes = [f"left out {count:,} feature(s) of {kind}" for kind, count in others.items()]
    table = matrix_table(matrix, choices, symbols)
    names = table.names or Column("barcode", np.array(barcodes, object))
    table = replace(table, names=names, notes=notes + table.notes, holds_counts=holds_counts)
    return CellTable(**vars(table))


def _distinct(symbols: list[str]) -> list[str]:
    """Number a symbol's repeats as scanpy does: A, A-1, A-2."""
    taken, repeats, names = set(symbols), Counter[str](), []
    for symbol in symbols:
        name = symbol
        while repeats[symbol] and (name := f"{symbol}-{repeats[symbol]}") in taken:
            repeats[symbol] += 1
        repeats[symbol] += 1
        taken.add(name)
        names.append(name)
    return names
