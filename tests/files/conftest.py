import pytest

from streamart.files import TableFile
from tests.files.tables import format_column


@pytest.fixture(autouse=True)
def use_small_blocks(monkeypatch):
    """Make a few thousand rows span several blocks."""
    monkeypatch.setattr("streamart.files.limits.BLOCK_ROWS", 2048)
    monkeypatch.setattr("streamart.files.limits.BLOCK_CHARACTERS", 100_000)
    monkeypatch.setattr("streamart.files.json_reader._ARROW_THRESHOLD_LINES", 0)


@pytest.fixture
def open_table(tmp_path):
    def open_table(content, name="data.csv", target="class", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return TableFile(path, target, **options)

    return open_table


@pytest.fixture
def read_rows(open_table):
    return lambda *args, **options: list(open_table(*args, **options))


@pytest.fixture
def read_column(read_rows):
    """Return a function that writes cells to a CSV column and returns the parsed values."""

    def read_column(cells, **options):
        return [x.get("v") for x, _ in read_rows(format_column(cells), **options)]

    return read_column
