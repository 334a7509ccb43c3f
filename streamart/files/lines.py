"""Buffered reading of the lines of a text file, in bounded memory."""

from collections.abc import Iterator
from typing import TextIO

from streamart.files import limits

_READ_SIZE_CHARACTERS = 65_536


class LineReader:
    """A reader with lookahead. `line_number` is that of the next line, and starts at 1."""

    def __init__(self, stream: TextIO) -> None:
        self.line_number = 1
        self._stream = stream
        self._buffer: list[str] = []
        self._n_consumed = 0

    def peek(self, n_lines: int) -> list[str]:
        """Return up to `n_lines` lines or about `BLOCK_CHARACTERS`, without the newlines."""
        del self._buffer[: self._n_consumed]
        self._n_consumed = 0
        size = sum(map(len, self._buffer))
        while len(self._buffer) < n_lines and size < limits.BLOCK_CHARACTERS:
            if not (n_read := self._fill_buffer()):
                break
            size += n_read
        return self._buffer[:n_lines]

    def skip(self, n_lines: int) -> range:
        """Consume `n_lines` buffered lines, and return their line numbers."""
        self._n_consumed += n_lines
        self.line_number += n_lines
        return range(self.line_number - n_lines, self.line_number)

    def iter_lookahead(self) -> Iterator[str]:
        """Yield lines with newlines, up to `MAX_LINE_CHARACTERS`, without consuming them."""
        index, size = self._n_consumed, 0
        while size <= limits.MAX_LINE_CHARACTERS:
            if index >= len(self._buffer) and not self._fill_buffer():
                return
            yield self._buffer[index] + "\n"
            size += len(self._buffer[index]) + 1
            index += 1

    def iter_batches(self, n_lines: int) -> Iterator[tuple[list[str], range]]:
        """Yield batches of lines with their numbers. Each is consumed when the caller resumes."""
        while lines := self.peek(n_lines):
            yield lines, range(self.line_number, self.line_number + len(lines))
            self.skip(len(lines))

    def iter_numbered_lines(self) -> Iterator[tuple[int, str]]:
        for lines, line_numbers in self.iter_batches(limits.BLOCK_ROWS):
            yield from zip(line_numbers, lines, strict=True)

    def _fill_buffer(self) -> int:
        """Buffer more complete lines, and return the number of characters read."""
        text = self._stream.read(_READ_SIZE_CHARACTERS)
        text += self._stream.readline(limits.MAX_LINE_CHARACTERS + 1)
        if text:
            self._buffer += text.split("\n")
            if text.endswith("\n"):
                self._buffer.pop()
            last_line = self.line_number - self._n_consumed + len(self._buffer) - 1
            limits.check_line_length(len(self._buffer[-1]), last_line)
        return len(text)
