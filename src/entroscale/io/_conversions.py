"""The formats that are not read, each with a line that converts a file of it."""

import shlex
from pathlib import Path


def _python(modules: str, statement: str) -> str:
    """The file is an argument, so that its name is never taken for code."""
    return f'python -c "import sys, {modules}; f = sys.argv[1]; {statement}"'


def _frame(expression: str, modules: str = "pandas") -> str:
    return _python(modules, f"{expression}.to_csv(f + '.csv', index=False)")


def _r(expression: str) -> str:
    written = f"write.csv(as.data.frame({expression}), paste0(f, '.csv'))"
    return f'Rscript -e "f <- commandArgs(TRUE)[1]; {written}"'


def _cells(reader: str) -> str:
    return _python("anndata", f"anndata.io.{reader}(f).write_h5ad(f + '.h5ad')")


def _arrays(modules: str, found: str) -> str:
    return _python(f"numpy, {modules}", f"{found}; numpy.savez(f + '.npz', **arrays)")


def _lake(modules: str, table: str) -> str:
    return _python(
        f"{modules}, pyarrow.parquet", f"pyarrow.parquet.write_table({table}, f + '.parquet')"
    )


_HDF5 = _arrays(
    "h5py",
    "h = h5py.File(f); names = []; h.visit(names.append); arrays = {n: h[n][()]%s for n in names "
    "if isinstance(h[n], h5py.Dataset) and h[n].dtype.kind in 'biuf'}",
)
_PICTURE = _python("PIL.Image", "PIL.Image.open(f).save(f + '.png')")
_SOUND = _python("soundfile", "soundfile.write(f + '.wav', *soundfile.read(f), 'FLOAT')")

# Each format's name is what the user is told that the file is.
CONVERSIONS = {
    "an FCS file": _python(
        "flowio, pandas",
        "d = flowio.FlowData(f); "
        "pandas.DataFrame(d.as_array(), columns=d.pnn_labels).to_csv(f + '.csv', index=False)",
    ),
    "an ARFF file": _python(
        "pandas, scipy.io.arff",
        "pandas.DataFrame(scipy.io.arff.loadarff(f)[0]).map(lambda v: v.decode() "
        "if isinstance(v, bytes) else v).to_csv(f + '.csv', index=False)",
    ),
    "a MATLAB file": _arrays(
        "scipy.io",
        "arrays = {n: a for n, a in scipy.io.loadmat(f).items() "
        "if isinstance(a, numpy.ndarray) and a.dtype.kind in 'biuf'}",
    ),
    "a MATLAB 7.3 file": _HDF5 % ".T",
    "an HDF5 file of neither AnnData nor 10x": _HDF5 % "",
    "pandas' HDF5 file": _python("pandas", "pandas.read_hdf(f).to_parquet(f + '.parquet')"),
    "a loom file": _cells("read_loom"),
    "a Zarr folder": _cells("read_zarr"),
    "an R object": _r("readRDS(f)"),
    "an R workspace": _r("get(load(f)[1])"),
    "a Stata file": _frame("pandas.read_stata(f)"),
    "an SPSS file": _frame("pandas.read_spss(f)"),
    "a SAS file": _frame("pandas.read_sas(f, encoding='infer')"),
    "a Feather file": _python("pandas", "pandas.read_feather(f).to_parquet(f + '.parquet')"),
    "an ORC file": _python("pandas", "pandas.read_orc(f).to_parquet(f + '.parquet')"),
    "JSON": _frame("pandas.read_json(f, precise_float=True)"),
    "JSON Lines": _frame("pandas.read_json(f, lines=True, precise_float=True)"),
    "an .xls, .xlsb or .ods workbook": _frame("pandas.read_excel(f)"),
    "an SQLite database": _python(
        "pandas, sqlite3",
        "c = sqlite3.connect(f); name = c.execute('select tbl_name from sqlite_master').fetchone()"
        "[0]; pandas.read_sql(f'select * from [{name}]', c).to_csv(f + '.csv', index=False)",
    ),
    "a pickle, which runs code as it opens, and so must be one that you trust": _python(
        "pandas", "pandas.DataFrame(pandas.read_pickle(f)).to_parquet(f + '.parquet')"
    ),
    "a PyTorch file": _python(
        "numpy, torch",
        "numpy.save(f + '.npy', torch.load(f, 'cpu', weights_only=True).detach().float())",
    ),
    "word2vec's binary file": _python(
        "gensim",
        "gensim.models.KeyedVectors.load_word2vec_format(f, binary=True)"
        ".save_word2vec_format(f + '.txt')",
    ),
    "a Delta Lake table": _lake("deltalake", "deltalake.DeltaTable(f).to_pyarrow_table()"),
    "an Iceberg table": _lake(
        "glob, pyiceberg.table",
        "pyiceberg.table.StaticTable.from_metadata(max(glob.glob(f + '/metadata/*.metadata.json'), "
        "key=lambda name: (len(name), name))).scan().to_arrow()",
    ),
    "a Hudi table": _lake(
        "os, hudi",
        "pyarrow.Table.from_batches(hudi.HudiTable(os.path.abspath(f)).read())",
    ),
    "a zip archive": _python("zipfile", "zipfile.ZipFile(f).extractall(f + '.unpacked')"),
    "a tar archive": _python(
        "tarfile", "tarfile.open(f).extractall(f + '.unpacked', filter='data')"
    ),
    "packed with xz": _python(
        "lzma, shutil", "shutil.copyfileobj(lzma.open(f), open(f + '.unpacked', 'wb'))"
    ),
    "a compressed binary file": _python(
        "pyarrow, shutil",
        "shutil.copyfileobj(pyarrow.input_stream(f), open(f + '.unpacked', 'wb'))",
    ),
    "a BMP, GIF or WebP picture": _PICTURE,
    "a FLAC, MP3 or Ogg sound": _SOUND,
}


def not_read(name: str, path: Path) -> ValueError:
    """Give the refusal of a format of `CONVERSIONS`."""
    line = f"{CONVERSIONS[name]} {shlex.quote(str(path))}"
    return ValueError(f"it is {name}. That is not read, but this line converts it:\n{line}")
