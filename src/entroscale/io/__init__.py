"""Files: saved objects, the tables that users bring, and the results that they take away."""

from entroscale.io._atomic import replacing
from entroscale.io._read import read_table
from entroscale.io._saved import load, read_state, restoring, save, write_state
from entroscale.io._table import Choices, Column, Table
from entroscale.io._write import check_row_format, write_rows, write_segments

__all__ = [
    "Choices",
    "Column",
    "Table",
    "check_row_format",
    "load",
    "read_state",
    "read_table",
    "replacing",
    "restoring",
    "save",
    "write_rows",
    "write_segments",
    "write_state",
]
