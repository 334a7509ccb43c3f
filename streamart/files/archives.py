"""Access to plain and compressed files, with a limit on the compression ratio."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import IO, Any

from streamart.files.errors import ErrorHint, ParseError, format_names
from streamart.files.limits import BLOCK_CHARACTERS, check_compression_ratio
from streamart.files.read_context import ReadContext, resolve_name

_DECOMPRESSORS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_ARCHIVE_ERRORS = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)
_NON_DATA_PATTERN = re.compile(r"^(\.|readme|licen)|\.(md|pdf|names|html|docx?)$")


class ContentStream(io.BufferedIOBase):
    """The decompressed bytes of a file or an archive member. `suffix` identifies the format."""

    def __init__(self, data: IO[bytes], name: str, on_read: Callable[[], None]) -> None:
        self._data, self._on_read = data, on_read
        self.name = name  # `TextIOWrapper` expects this attribute.
        self.suffix = PurePosixPath(name.lower()).suffix

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return self._data.seek(offset, whence)

    def read(self, size: int | None = -1) -> bytes:
        data = self._data.read(-1 if size is None else size)
        self._on_read()
        return data

    read1 = read

    def open_text(self, encoding: str) -> io.TextIOWrapper:
        """Return a text stream with universal newlines and no byte-order mark."""
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        return io.TextIOWrapper(self, "utf-8-sig" if is_utf8 else encoding)

    @contextlib.contextmanager
    def open_disk_file(self) -> Iterator[IO[bytes]]:
        """Yield a file for random access, which is a temporary copy if the data is compressed."""
        if isinstance(self._data, io.BufferedReader):
            yield self._data
            return
        with tempfile.TemporaryFile() as copy:
            while data := self.read(BLOCK_CHARACTERS):
                copy.write(data)
            yield copy


@contextlib.contextmanager
def open_content(path: Path, context: ReadContext) -> Iterator[ContentStream]:
    """Open a file or an archive member. Each read updates `context.progress`."""
    suffix = path.suffix.lower()
    try:
        with path.open("rb") as raw, contextlib.ExitStack() as stack:
            if not raw.seekable():
                raise ParseError("this is a pipe. Save it as a file.")
            data: IO[bytes] = raw
            name, size = path.name, max(1, os.fstat(raw.fileno()).st_size)
            if suffix == ".zip":
                archive = stack.enter_context(zipfile.ZipFile(raw))
                name = _select_member(archive, context)
                data = stack.enter_context(_open_member(archive, name))
                if name == path.name:  # Older pandas versions name the member after the archive.
                    name = path.stem
            elif suffix in _DECOMPRESSORS:
                name, data = path.stem, stack.enter_context(_DECOMPRESSORS[suffix](raw))

            def on_read() -> None:
                check_compression_ratio(raw.tell(), data.tell())
                context.progress = raw.tell() / size

            yield ContentStream(data, name, on_read)
    except _ARCHIVE_ERRORS as error:
        raise ParseError(f"the {suffix} archive is truncated or corrupt ({error}).") from None


def _select_member(archive: zipfile.ZipFile, context: ReadContext) -> str:
    """Return the name of the requested member, or of the only data file."""
    paths = [PurePosixPath(info.filename) for info in archive.infolist() if not info.is_dir()]
    names = [str(path) for path in paths if not _NON_DATA_PATTERN.search(path.name.lower())]
    if len(names) == 1 and (not context.member or names[0].lower().endswith((".xlsx", ".xlsm"))):
        return names[0]  # For a workbook, `context.member` names a sheet.
    if context.member:
        name, context.member = resolve_name(context.member, list(map(str, paths)), "file"), None
        return name
    if not names:
        raise ParseError("the archive contains no data file.")
    hint = ErrorHint("To choose", "part", names[0])
    raise ParseError(f"the archive contains {format_names(names)}.", None, hint)


def _open_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    member = archive.getinfo(name)
    check_compression_ratio(member.compress_size, member.file_size)
    try:
        return archive.open(member)
    except RuntimeError:
        message = f"{name!r} is encrypted or uses unsupported compression. Extract it first."
        raise ParseError(message) from None
