"""Readers of tables, workbooks, JSON, Parquet, ARFF and LIBSVM files as streams of rows."""

from streamart.files.errors import FileError
from streamart.files.table import TableFile

__all__ = ["FileError", "TableFile"]
