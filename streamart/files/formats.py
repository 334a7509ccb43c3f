"""Selection of a reader by the file name suffix."""

from collections.abc import Iterator
from pathlib import Path

from streamart.files.archives import open_content
from streamart.files.blocks import Block
from streamart.files.delimited import read_delimited
from streamart.files.errors import ParseError
from streamart.files.json_reader import read_json
from streamart.files.libsvm import is_libsvm, read_libsvm
from streamart.files.lines import LineReader
from streamart.files.read_context import ReadContext

_UNSUPPORTED_TABLE_SUFFIXES = (".xls", ".xlsb", ".ods", ".feather")
_UNSUPPORTED_ARCHIVE_SUFFIXES = (".zip", ".gz", ".7z", ".zst", ".tar", ".tgz")  # .zip, .gz: nested
_LIBSVM_SUFFIXES = (".svm", ".libsvm", ".svmlight")
_HEAD_CHARACTERS = 65_536


def read_blocks(path: Path, context: ReadContext) -> Iterator[Block]:
    """Yield the blocks of a file. With a header, the first block has the columns and no rows.

    Readers that depend on a library with a slow import are imported on demand.
    """
    with open_content(path, context) as content:
        suffix = content.suffix
        if suffix in _UNSUPPORTED_TABLE_SUFFIXES + _UNSUPPORTED_ARCHIVE_SUFFIXES:
            fix = "Save or extract it as CSV, .xlsx or Parquet."
            raise ParseError(f"{suffix} files are not supported. {fix}")
        if suffix in (".parquet", ".pq"):
            from streamart.files.parquet import read_parquet

            context.is_typed = True
            with content.open_disk_file() as file:
                yield from read_parquet(file, context)
            return
        if suffix in (".xlsx", ".xlsm"):
            from streamart.files.workbook import read_workbook

            with content.open_disk_file() as file:
                yield from read_workbook(file, context)
            return
        stream = content.open_text(context.encoding)
        head = stream.read(_HEAD_CHARACTERS)
        stream.seek(0)
        if suffix in (".json", ".jsonl", ".ndjson"):
            context.is_typed = True
            yield from read_json(stream, head, context)
        elif suffix == ".arff":
            from streamart.files.arff import read_arff

            yield from read_arff(LineReader(stream), context)
        elif suffix in _LIBSVM_SUFFIXES or (is_libsvm(head) and not context.separator):
            yield from read_libsvm(stream, context.warnings)
        else:
            yield from read_delimited(LineReader(stream), context)
