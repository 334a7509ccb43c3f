"""Archives, workbooks, JSON arrays, LIBSVM, ARFF and Parquet, and their size limits."""

import bz2
import gzip
import io
import json
import lzma
import tracemalloc
import zipfile
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streamart.files import FileError
from streamart.files.flat_json import FlatJsonParser
from tests.files.tables import EXPECTED_ROWS, HEADER, RECORDS, ROWS, format_column, format_table


def build_zip(files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def build_workbook(**sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(data := io.BytesIO())
    return data.getvalue()


def build_parquet(columns):
    pq.write_table(pa.table(columns), data := io.BytesIO())
    return data.getvalue()


def test_archives_are_decompressed(read_rows):
    assert read_rows(bz2.compress(format_table().encode()), "data.csv.bz2") == EXPECTED_ROWS
    assert read_rows(lzma.compress(format_table().encode()), "data.csv.xz") == EXPECTED_ROWS
    other_members = {"README.txt": "hello", "__MACOSX/._a.json": "\0", "a.names": ""}
    for members in (
        {"in/a.json": json.dumps(RECORDS), **other_members},
        {"a.xlsx": build_workbook(s=[HEADER, *ROWS])},
        {"a.parquet": build_parquet(pd.DataFrame(RECORDS))},
    ):
        assert read_rows(build_zip(members), "data.zip") == EXPECTED_ROWS
    assert read_rows(build_zip({"a.csv.zip": format_table()}), "a.csv.zip") == EXPECTED_ROWS
    two_tables = build_zip({"test.csv": "a,class\n1,2\n", "train.csv": format_table()})
    with pytest.raises(FileError, match=r"'test.csv', 'train.csv'.*part="):
        read_rows(two_tables, "data.zip")
    assert read_rows(two_tables, "data.zip", part="train.csv") == EXPECTED_ROWS
    with pytest.raises(FileError, match="truncated"):
        read_rows(two_tables[:-30], "data.zip")


def test_workbook_titles_margins_and_totals_are_skipped(read_rows):
    shifted = [[None, *row] for row in [HEADER, ROWS[0], [], *ROWS[1:], ["Total", 5581.25]]]
    workbook = build_workbook(notes=[["About"], ["class"]], data=[["Sales"], [], *shifted])
    assert read_rows(workbook, "data.xlsx") == EXPECTED_ROWS
    timestamp = datetime(2024, 1, 31, 22, 5)
    typed = build_workbook(s=[["at", 2024, "class"], [timestamp, "#DIV/0!", 1], [None, 2, "0"]])
    assert read_rows(typed, "data.xlsx") == [({"at": timestamp}, 1), ({"2024": 2}, 0)]


def test_two_sheets_with_target_require_part(read_rows):
    workbook = build_workbook(old=[["v", "class"], [1, 2]], new=[HEADER, *ROWS])
    with pytest.raises(FileError, match=r"'old', 'new'.*part="):
        read_rows(workbook, "data.xlsx")
    assert read_rows(workbook, "data.xlsx", part="New") == EXPECTED_ROWS
    with pytest.raises(FileError, match=r"not a valid \.xlsx"):
        read_rows(workbook[:-30], "data.xlsx")


@pytest.mark.parametrize(
    "serialize",
    [
        json.dumps,
        lambda records: json.dumps({"count": 3, "data": records}),
        lambda records: json.dumps(records, indent=2),
        lambda records: "// rows\n" + json.dumps(records)[:-1] + ",]",
        lambda records: "\n".join(json.dumps(record, indent=1) for record in records),
        lambda records: json.dumps([record | {"missing": float("nan")} for record in records]),
    ],
)
def test_json_array_layouts_give_same_rows(read_rows, serialize):
    assert read_rows(serialize(RECORDS * 1000), "data.json") == EXPECTED_ROWS * 1000


def test_libsvm_absent_index_is_zero(read_rows):
    text = "# synthetic\n+1 qid:4 1:0.5  3:2 # first\n\n-1\n1\t2:1e1\n"
    cells = [(0.5, 0, 2, 1), (0, 0, 0, -1), (0, 10, 0, 1)]
    rows = [({"1": a, "2": b, "3": c}, y) for a, b, c, y in cells]
    assert read_rows(text, "data.svm", "label") == read_rows(text, "a1a", "label") == rows
    for line in ("1,2 1:1", "1 1:x", "1 1:1 1:2"):
        with pytest.raises(FileError, match="line 6"):
            read_rows(text + line, "data.svm", "label")


ARFF = """% synthetic
@RELATION 'a stream'
@attribute\t'my temp'\tinteger [0, 9] % with a range
@attribute day {1, 2,}
@attribute note string
@attribute at date "dd/MM/yyyy 'at' HH:mm"
@attribute 'class' {'not so', so}
@data
"""
TIMESTAMP = datetime(2024, 2, 1, 22, 5)


@pytest.mark.parametrize(
    ("line", "weights"),
    [
        ("1.5,2,'it\\'s 5%','01/02/2024 at 22:05',so,", None),
        ("1.5\t2 \"it's 5%\" , '01/02/2024 at 22:05' so % comment", None),
        ("1.5,2,'it\\'s 5%','01/02/2024 at 22:05',so,{3}", [3]),
        ("{0 1.5, 1 2, 2 'it\\'s 5%', 3 '01/02/2024 at 22:05', 4 so}, {0.5}", [0.5]),
    ],
)
def test_arff_row_syntaxes_give_same_row(open_table, line, weights):
    [chunk] = open_table(ARFF + line, "data.arff").chunks()
    assert chunk.rows == [{"at": TIMESTAMP, "day": "#2", "my temp": 1.5, "note": "it's 5%"}]
    assert (chunk.labels, chunk.weights) == (["so"], weights)


def test_sparse_arff_defaults_to_zero_and_first_category(read_rows):
    assert read_rows(ARFF + "{2 ?, 3 ?}", "data.arff") == [({"day": "#1", "my temp": 0}, "not so")]


def test_arff_relational_attribute_is_list_of_dicts(read_rows):
    text = "@relation r\n@attribute bag relational\n@attribute a real\n@attribute b real\n"
    text += '@end bag\n@attribute class {0,1}\n@data\n"1,2\\n3,4",1\n'
    assert read_rows(text, "data.arff") == [({"bag": [{"a": 1, "b": 2}, {"a": 3, "b": 4}]}, 1)]


@pytest.mark.parametrize(
    "line", ["x,1,a,?,so", "1,3,a,?,so", "1,1,a,?", "1,1,a,noon,so", "{9 1}", "{0}", "{},{-1}"]
)
def test_invalid_arff_row_is_rejected(read_rows, line):
    with pytest.raises(FileError, match="line 11: this does not match"):
        read_rows(ARFF + "1,1,a,?,so\n% comment\n" + line, "data.arff")


def test_parquet_preserves_case_time_zones_decimals_and_nesting(read_rows):
    timestamp = datetime(2024, 1, 31, 22, tzinfo=timezone(timedelta(hours=9)))
    x = {
        "y": 1.5,
        "zoned": timestamp,
        "day": TIMESTAMP,
        "id": 2**62 + 1,
        "s": {"v": [1.0]},
        "wait": 60,
    }
    columns = {name: [value] for name, value in x.items()} | {"Y": ["a"]}
    columns["y"] = pa.array([Decimal("1.5")], pa.decimal256(50, 10))
    columns["day"] = pa.array([TIMESTAMP], pa.timestamp("ns"))
    columns["wait"] = pa.array([timedelta(minutes=1)], pa.duration("ns"))
    [(actual, label)] = read_rows(build_parquet(columns), "a[1].parquet", "Y")
    assert (actual, label, actual["zoned"].hour) == (x, "a", 22)


def test_parquet_nulls_are_missing_across_blocks(read_rows):
    columns = {"a": [1, None] * 2500, "b": [i / 2 for i in range(5000)], "class": [0, 1] * 2500}
    rows = read_rows(build_parquet(columns), "data.parquet")
    assert rows[-2:] == [({"a": 1, "b": 2499}, 0), ({"b": 2499.5}, 1)]


def test_parquet_named_index_is_dropped_unless_temporal(open_table):
    frame = pd.DataFrame(RECORDS).assign(row=[5, 3, 9], at=TIMESTAMP).set_index(["row", "at"])
    table = open_table(frame.to_parquet(), "data.parquet")
    assert list(table) == [(x | {"at": TIMESTAMP}, y) for x, y in EXPECTED_ROWS]
    assert "'row', a saved index" in table.notes[0]


@pytest.mark.parametrize(
    ("name", "build_content", "message"),
    [
        ("a.csv", lambda: "v,class\n1,a\n" + "x" * 17_000_000, "line 3.*limit of 16,000,000"),
        ("a.jsonl", lambda: '{"class": "' + "x" * 17_000_000, "limit of 16,000,000"),
        ("a.csv", lambda: format_column(["a", "x" * 1_000_001]), "line 3.*limit of 1,000,000"),
        (
            "a.csv",
            lambda: format_table([range(100_000)], [*range(99_999), "class"]),
            "limit of 10,100",
        ),
    ],
)
def test_error_names_exceeded_limit(read_rows, name, build_content, message):
    with pytest.raises(FileError, match=message):
        read_rows(build_content(), name)


def test_excessive_compression_ratio_is_rejected(read_rows, monkeypatch):
    monkeypatch.setattr("streamart.files.limits.RATIO_CHECK_THRESHOLD_BYTES", 1_000_000)
    text = format_column(["x" * 100_000] * 100)
    archives = {"a.csv.gz": gzip.compress(text.encode()), "a.zip": build_zip({"a": text})}
    for name, data in archives.items():
        with pytest.raises(FileError, match="500 times its size"):
            read_rows(data, name)


def test_large_cells_keep_memory_bounded(open_table):
    table = open_table(format_column([f"{i}x" + "x" * 100_000 for i in range(200)]))
    tracemalloc.start()
    assert sum(map(len, table.chunks())) == 200
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5_000_000


@pytest.mark.parametrize(
    "outlier",
    [{}, {"v": None}, {"v": 2**60 + 1}, {"v": True}, {"new": "x"}, {"w": 5}, {"class": 1.0}],
)
def test_json_lines_arrow_path_matches_orjson_path(open_table, monkeypatch, outlier):
    records = [
        {"v": i / 2, "w": f"é{i % 3}", "on": i % 3 == 0, "class": i % 2} for i in range(8000)
    ]
    records[5000] |= outlier
    table, arrow_results = open_table("\n".join(map(json.dumps, records)), "data.jsonl"), []
    parse_columns = FlatJsonParser.parse_columns
    monkeypatch.setattr(
        FlatJsonParser,
        "parse_columns",
        lambda *args: arrow_results.append(parse_columns(*args)) or arrow_results[-1],
    )
    actual = repr(list(table))
    assert any(arrow_results)
    monkeypatch.setattr(FlatJsonParser, "parse_columns", lambda *_: None)
    assert actual == repr(list(table))


def test_arff_numpy_path_matches_liac_arff_path(read_rows):
    header = "@relation r\n@attribute v real\n@attribute city {Oslo,'New York'}\n"
    header += "@attribute class {0,1}\n@data\n"
    rows = ["1.5,Oslo,0", "?,'New York',1,", "-2e3,?,?"] * 1000
    expected = read_rows(header + " % x\n".join(rows), "b.arff")
    assert read_rows(header + "\n".join(rows), "a.arff") == expected
    with pytest.raises(FileError, match="line 3,006: this does not match"):
        read_rows(header + "\n".join([*rows, "1,Rome,0"]), "a.arff")
