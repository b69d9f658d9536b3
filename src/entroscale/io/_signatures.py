"""Which format a file or a folder is in, by its content. A suffix only fills in for a signature."""

import json
import re
import zipfile
from contextlib import suppress
from pathlib import Path

from entroscale._core.extras import needs_extra
from entroscale.io._compression import codec_of
from entroscale.io.media._media import media_kind

_HEAD_BYTES = 1 << 16
# A signature of letters needs more after it, or a table's header could start with it.
_SIGNATURES = {
    "parquet": rb"PAR1[\x00-\x08\x15-\x19]",
    "npy": rb"\x93NUMPY",
    "mtx": rb"(?i)\s*%%MatrixMarket",
    "hdf5": rb"\x89HDF\r\n",
    "a zip archive": rb"PK\x03\x04",
    "an FCS file": rb"FCS\d\.\d {4}",
    "an ARFF file": rb"(?i)(?:\s*+%[^\n]*+)*+\s*+@relation\s",
    "a MATLAB 7.3 file": rb"MATLAB 7\.3 MAT-file",
    "a MATLAB file": rb"MATLAB \d\.\d MAT-file",
    "an R object": rb"X\n\x00\x00\x00[\x02\x03]",
    "an R workspace": rb"RD[AX][23]\n[AX]\n",
    "a Stata file": rb"<stata_dta>",
    "an SPSS file": rb"\$FL[23]@\(#\)",
    "a Feather file": rb"ARROW1\x00\x00",
    "an .xls, .xlsb or .ods workbook": rb"\xd0\xcf\x11\xe0",
    "an SQLite database": rb"SQLite format 3\x00",
    "a pickle, which runs code as it opens, and so must be one that you trust": rb"\x80[\x02-\x05]",
    "JSON Lines": rb'(?:\{"[^\n]*\}\r?\n)\{"',
    "JSON": rb'\s*(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[\s*-?\d',
    "word2vec's binary file": rb"(?s)\d+ \d+\n[^ ]+ .{0,400}?[\x00-\x08\x0e-\x1f]",
    "a tar archive": rb"(?s).{257}ustar(?:\x00|  \x00)",
    "packed with xz": rb"\xfd7zXZ\x00",
    "a BMP, GIF or WebP picture": rb"(?s)BM.{4}\x00{4}|GIF8[79]a|RIFF.{4}WEBP",
    "a FLAC, MP3 or Ogg sound": rb"fLaC[\x00\x80]|ID3[\x02-\x04]|OggS\x00",
}
_SUFFIXES = {
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsx": "excel",
    ".xlsm": "excel",
    ".npy": "npy",
    ".npz": "npz",
    ".h5ad": "h5ad",
    ".mat": "a MATLAB file",
    ".rds": "an R object",
    ".rda": "an R workspace",
    ".rdata": "an R workspace",
    ".dta": "a Stata file",
    ".sas7bdat": "a SAS file",
    ".orc": "an ORC file",
    ".mp3": "a FLAC, MP3 or Ogg sound",
}
_ZIP_MEMBERS = {
    "excel": r"xl/workbook\.xml",
    "an .xls, .xlsb or .ods workbook": r"xl/workbook\.bin|content\.xml",
    "a PyTorch file": r".*/data\.pkl",
    "npz": r".*\.npy",
}


def format_of(path: Path, encoding: str | None = None) -> str:
    """Give the key of a reader, or the name of a format that is not read."""
    if path.is_dir():
        return _folder_format(path)
    if not path.is_file():  # A pipe can be read only once.
        return "text"
    head, is_packed = _head(path)
    named = _SUFFIXES.get(path.suffix.lower())
    found = next((name for name, start in _SIGNATURES.items() if re.match(start, head)), None)
    if is_packed and found in ("parquet", "npy", "hdf5", "a zip archive"):
        return "a compressed binary file"
    if found == "a zip archive":
        return _zip_format(path) or named or found
    if found == "hdf5":
        return _hdf5_format(path) or named or "an HDF5 file of neither AnnData nor 10x"
    if found == "packed with xz":  # R packs its own files so, too.
        return named or found
    if found := found or media_kind(path):
        return found
    if ".mtx" in (each.lower() for each in path.suffixes[-2:]):
        return "mtx"  # Without its banner, a list of entries would pass for a table.
    if b"\0" not in head or re.search("16|32", encoding or json.detect_encoding(head)):
        return "text"
    if named is None:
        raise ValueError("it is neither text nor in a format that is known: save it as CSV")
    return named


def _head(path: Path) -> tuple[bytes, bool]:
    """Give the first bytes, unpacked, and tell whether they were packed."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if (codec := codec_of(head)) is None:
        return head, False
    import pyarrow as pa

    with pa.input_stream(str(path), codec) as unpacked:
        return unpacked.read(_HEAD_BYTES), True


def _zip_format(path: Path) -> str | None:
    with suppress(zipfile.BadZipFile, NotImplementedError), zipfile.ZipFile(path) as archive:
        for name, pattern in _ZIP_MEMBERS.items():
            if any(re.fullmatch(pattern, member) for member in archive.namelist()):
                return name
    return None


def _hdf5_format(path: Path) -> str | None:
    with needs_extra("interop"):
        import h5py

    try:
        with h5py.File(path) as file:
            if "obs" in file and "var" in file:
                return "h5ad"
            if any(f"{name}/barcodes" in file and f"{name}/indptr" in file for name in file):
                return "10x.h5"
            if "col_attrs" in file:
                return "a loom file"
            return "pandas' HDF5 file" if "PYTABLES_FORMAT_VERSION" in file.attrs else None
    except (KeyError, OSError, RuntimeError) as error:
        raise ValueError(f"it is damaged, or is not an HDF5 file: {error}") from error


def _folder_format(path: Path) -> str:
    from entroscale.io.tables._tenx import matrices_in

    if (path / ".zgroup").exists() or (path / "zarr.json").exists():
        return "a Zarr folder"
    return "10x" if matrices_in(path) else "parquet"
