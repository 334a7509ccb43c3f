"""The limits that bound the memory and the time of a reader."""

from streamart.encoding.limits import MAX_FEATURES
from streamart.files.errors import ParseError

MAX_LINE_CHARACTERS = 16_000_000  # also of a multiline row and of an item of a JSON array
MAX_CELL_CHARACTERS = 1_000_000  # the length of a long book
MAX_COLUMNS = MAX_FEATURES + 100  # allows for the target and for dropped columns

# A block ends at the first of these limits, which are large enough to amortize NumPy's overhead.
BLOCK_ROWS = 8192
BLOCK_CELLS = 250_000
BLOCK_CHARACTERS = 2_000_000

MAX_COMPRESSION_RATIO = 500  # Tables have a ratio of 3 to 100, and a repeated character 1,000.
RATIO_CHECK_THRESHOLD_BYTES = 64_000_000  # Smaller content may have any ratio.


def compute_block_rows(n_columns: int) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(n_columns, 1)))


def check_column_count(n_columns: int, line_number: int | None = None) -> None:
    if n_columns > MAX_COLUMNS:
        raise ParseError(f"{n_columns:,} columns exceed the limit of {MAX_COLUMNS:,}.", line_number)


def check_line_length(length: int, line_number: int) -> None:
    if length > MAX_LINE_CHARACTERS:
        message = f"this row exceeds the limit of {MAX_LINE_CHARACTERS:,} characters."
        raise ParseError(message, line_number)


def check_compression_ratio(compressed_bytes: int, content_bytes: int) -> None:
    if content_bytes > max(RATIO_CHECK_THRESHOLD_BYTES, MAX_COMPRESSION_RATIO * compressed_bytes):
        raise ParseError(
            f"the archive expands to more than the limit of {MAX_COMPRESSION_RATIO} times its "
            "size. If you trust it, extract it first."
        )
