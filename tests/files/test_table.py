import csv
import gzip
import json
import random
import tracemalloc

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamart.files import FileError, TableFile
from tests.files.tables import EXPECTED_ROWS, HEADER, JSON_LINES, ROWS, format_column, format_table

LABEL_FIRST = [[row[-1], *row[:-1]] for row in ROWS]
TABLE_VARIANTS = {
    "clean": format_table(),
    "semicolons": format_table(delimiter=";"),
    "tabs": format_table(delimiter="\t"),
    "pipes": format_table(delimiter="|"),
    "crlf": format_table(lineterminator="\r\n"),
    "cr": format_table(lineterminator="\r"),
    "byte-order mark": "\ufeff" + format_table(),
    "all quoted": format_table(quoting=csv.QUOTE_ALL),
    "spaces around cells": format_table(delimiter=";").replace(";", " ; ").replace("\n", " \n"),
    "spaces around quotes": format_table(delimiter=";", quoting=csv.QUOTE_ALL).replace(";", " ; "),
    "no trailing newline": format_table().rstrip(),
    "blank lines": "\n\n" + format_table().replace("\n", "\n\n   \n"),
    "rows of separators": ",,,\n" + format_table() + ",,,\n,,,\n",
    "trailing separator": format_table().replace("\n", ",\n"),
    "trailing separator below the header": format_table().replace("low\n", "low,\n"),
    "trailing separator in the header": format_table().replace("class\n", "class,\n"),
    "uppercase target": format_table().replace("class", "CLASS"),
    "combining accent": format_table().replace("ü", "u\u0308"),
    "no-break space": format_table().replace("New York", "New\xa0York"),
    "exponent": format_table().replace("980.0", "9.8E+02"),
    "title": "Class report,,,\n,,,\n" + format_table(),
    "title that is the target's name": "class\n" + format_table(),
    "export metadata": "Made by,Pumps Ltd,,\nTarget,class,,\n\n" + format_table(),
    "comments": "# one, two\n# class: low or high\n" + format_table() + "# end\n",
    "header as a comment": "# " + format_table(header=["class", *HEADER[:3]], rows=LABEL_FIRST),
    "group names": "Weather,Sales,,\n" + format_table(),
    "sep line": "sep=^\n" + format_table(delimiter="^"),
    "code fence": f"```csv\n{format_table()}```\n",
    "units": format_table([["°C", "EUR", "", ""], *ROWS]),
    "totals": format_table([*ROWS, ["Total", 5581.25, "", ""]]),
    "totals under the labels": format_table(
        [*LABEL_FIRST, ["Total", 1, 2, ""]], ["class", *HEADER[:3]]
    ),
    "spaces": format_table(delimiter=" "),
    "aligned with spaces and tabs": "  "
    + format_table(delimiter="^", quoting=csv.QUOTE_NONNUMERIC)
    .replace("^", "  \t ")
    .replace("\n", " \n  "),
    "pandas index": format_table([[7 - i, *row] for i, row in enumerate(ROWS)], ["", *HEADER]),
    "index saved twice": format_table(
        [[i, i, *r] for i, r in enumerate(ROWS)], ["", "Unnamed: 0", *HEADER]
    ),
    "row names": format_table([[f"pump {i}", *row] for i, row in enumerate(ROWS)]),
    "row names and spaces": format_table([[i, *row] for i, row in enumerate(ROWS)], delimiter=" "),
    "decimal comma": format_table(delimiter=";").replace(".", ","),
    "columns reversed": format_table([row[::-1] for row in ROWS], HEADER[::-1]),
}


@pytest.mark.parametrize("variant", TABLE_VARIANTS)
def test_table_variants_give_same_rows(read_rows, variant):
    assert read_rows(TABLE_VARIANTS[variant]) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "variant",
    [variant for variant in TABLE_VARIANTS if not variant.startswith(("units", "totals"))],
)
def test_table_variants_give_same_rows_in_single_row_blocks(read_rows, variant, monkeypatch):
    monkeypatch.setattr("streamart.files.limits.BLOCK_ROWS", 1)
    assert read_rows(TABLE_VARIANTS[variant]) == EXPECTED_ROWS


@pytest.mark.parametrize(
    "text",
    [
        JSON_LINES,
        "\ufeff" + JSON_LINES.replace("\n", "\r\n"),
        JSON_LINES.replace("\n", "\n  \n"),
        JSON_LINES.rstrip(),
        JSON_LINES.replace("2.25", '"2.25"'),
        JSON_LINES.replace('"low"', '" low "', 1),
        JSON_LINES.replace("{", '{"a": NaN, "b": null, '),
    ],
)
def test_json_lines_variants_give_same_rows(read_rows, text):
    assert read_rows(text, "data.jsonl") == EXPECTED_ROWS


def test_gzip_encodings_and_uppercase_suffixes_are_supported(read_rows):
    assert read_rows(gzip.compress(format_table().encode()), "DATA.CSV.GZ") == EXPECTED_ROWS
    assert read_rows(gzip.compress(JSON_LINES.encode()), "data.ndjson.gz") == EXPECTED_ROWS
    for encoding in ("utf-16", "cp1252"):
        with pytest.raises(FileError, match=r"not utf-8 text.*encoding='utf-16'"):
            read_rows(format_table().encode(encoding))
        assert read_rows(format_table().encode(encoding), encoding=encoding) == EXPECTED_ROWS


MANY_ROWS = [*ROWS] * 1000
INVALID_FILES = {
    "text in a later block": (
        format_table([*MANY_ROWS, ["hot", 1, "", "low"]]),
        "data.csv",
        r"line 3,002.*'hot'",
    ),
    "long row in a later block": (
        format_column([1] * 3000) + "1,a,2\n",
        "data.csv",
        "line 3,002: 3 cells",
    ),
    "unit in a later block": (
        format_column([1] * 5000 + ["2 kg"]),
        "data.csv",
        r"line 5,002.*'2 kg'",
    ),
    "no header": (
        format_table(ROWS, ROWS[0]),
        "data.csv",
        r"line 1.*looks like data.*header=False",
    ),
    "repeated target": (
        format_table(header=["a", "class", "b", "class"]),
        "data.csv",
        "named 'class'",
    ),
    "comma or row name": ("v,class\n85,1,a\n66,6,b\n", "data.csv", "row name.*decimal comma"),
    "short header": ("v;class\n1.5;a;x\n2.5;b;x\n", "data.csv", "line 2: 3 cells"),
    "old workbook": (b"", "data.xls", "Save or extract it as CSV"),
    "json list of numbers": ("[1, 2]", "data.json", "line 1: this is not a JSON object"),
    "truncated array": ('[\n{"v": 1, "class": 1},\n', "data.json", "not closed"),
    "invalid array": ('[\n{"v": 1, "class": 1},\n{"v":\n}]', "data.json", "line 4: invalid JSON"),
    "no target": (
        format_table().replace("class", "y"),
        "data.csv",
        r"no column 'class'.*'city', 'y'",
    ),
    "two targets": (
        format_table(header=["a", "b", "Class", "CLASS"]),
        "data.csv",
        "any of 'Class'",
    ),
    "empty": ("", "data.csv", "no rows"),
    "header only": (format_table([]), "data.csv", r"no rows.*'temp', 'amount'"),
    "no labels": ("v,class\n1,\n2,?\n", "data.csv", "no row has a label"),
    "no features": ("class\na\nb\n", "data.csv", "no features"),
    "long row": (
        format_table() + "1,5,2,Rome,low\n",
        "data.csv",
        r"line 5: 5 cells.*has 4.*'temp'",
    ),
    "short row": (format_table() + "1,5", "data.csv", r"line 5: 2 cells.*truncated"),
    "line count": (format_table([[1, 2, "a\nb", "x"], [1]]), "data.csv", "line 4: 1 cells"),
    "unclosed quote": (
        format_table(ROWS[:2] * 2).replace("high", '"high', 1),
        "data.csv",
        "line 3.*quot",
    ),
    "unclosed quote, two columns": ('v,class\n1,"a\n2,b\n3,a\n', "data.csv", "line 2.*quot"),
    "unclosed quote, long": ('v,class\n1,"a\n' + "2,b\n" * 50_000, "data.csv", "quotation"),
    "label case": (format_table() + "1,2,x,Low\n", "data.csv", r"line 5.*'Low'.*'low' of line 2"),
    "label NA": (format_table() + "1,2,x,NA\n", "data.csv", r"line 5.*nominal=\['class'\]"),
    "continuous": (
        format_table([[1, i / 7] for i in range(1500)], ["v", "class"]),
        "data.csv",
        "limit of 1,000 classes",
    ),
    "truncated archive": (
        gzip.compress(format_table(MANY_ROWS).encode())[:-20],
        "data.csv.gz",
        "truncated",
    ),
    "not an archive": (format_table(), "data.csv.gz", "gzip"),
    "truncated parquet": (b"PAR1 truncated", "data.parquet", "not a valid Parquet file"),
    "invalid json": (
        JSON_LINES + '\n{"temp": 1',
        "data.jsonl",
        "line 5: invalid JSON at column 11",
    ),
    "nested label": (JSON_LINES + '{"class": [1]}', "data.jsonl", r"line 4.*list"),
    "1 and '1'": ('{"v":1,"class":1}\n{"v":1,"class":"1"}', "data.jsonl", "'1' looks like 1"),
    "json, no target": (JSON_LINES.replace("class", "y"), "data.jsonl", "no column 'class'"),
}


@pytest.mark.parametrize("case", INVALID_FILES)
def test_error_names_file_line_and_cause(read_rows, case):
    content, name, message = INVALID_FILES[case]
    with pytest.raises(FileError, match=rf"{name}.*{message}"):
        read_rows(content, name)


@pytest.mark.parametrize("token", ["", "?", "n/a", "NA", "NaN", "null", "inf", "#DIV/0!", "-"])
def test_missing_token_keeps_column_numeric(read_column, token):
    cells = [token] * 2100 + [1, token, 3] * 1500
    assert read_column(cells) == [None if cell == token else cell for cell in cells]


@pytest.mark.parametrize(
    "cells",
    [
        ["EU", "NA", "None"],
        ["3G", "4G", "5G"],
        [f"{i}0-{i}9" for i in range(1, 12)],
        [f"user{i}" for i in range(30)],
        [f"10.0.{i}.1" for i in range(30)],
        ["a", "b", "7"],
    ],
)
def test_categories_are_read_verbatim(read_column, cells):
    assert read_column(cells) == cells


def test_quoted_text_may_span_lines(read_column):
    texts = ["Good.\nCheap, too", "Bad"]
    assert read_column(texts) == texts


def test_nominal_and_drop_options_are_applied(read_rows):
    doors = format_column([2, 3, 4, "5more"])
    with pytest.raises(FileError, match=r"nominal=\['v'\]"):
        read_rows(doors)
    assert [x["v"] for x, _ in read_rows(doors, nominal=["V"])] == ["#2", "#3", "#4", "5more"]
    assert read_rows(format_table(), drop=["amount", "City"])[0] == ({"temp": -1.5}, "low")
    genes = "v,class\n1,Aa\n2,AA\n3,NA\n"
    assert [y for _, y in read_rows(genes, nominal=["class"])] == ["Aa", "AA", "NA"]
    with pytest.raises(FileError, match="no column 'id'"):
        read_rows(format_table(), drop=["id"])


def test_label_types_match_binary_models(read_rows):
    labels = [y for _, y in read_rows("v,class\n1,1\n1,1.0\n1,0\n1,01\n1,?\n")]
    assert list(map(repr, labels)) == ["1", "1", "0", "'01'", "None"]
    assert [y for _, y in read_rows("v,class\n1,TRUE\n2,false\n")] == [True, False]
    assert [y for _, y in read_rows("v,class\n1,a\n2,A\n")] == ["a", "A"]


def test_json_keys_may_be_sparse_or_first_appear_in_later_block(read_rows):
    records = [{f"word{i}": 1.0, f"word{i + 1}": 2.0} for i in range(9000)]
    labels = [None] * 8000 + ["a", "b"] * 500
    lines = [
        json.dumps(x | ({"class": y} if y else {})) for x, y in zip(records, labels, strict=True)
    ]
    assert read_rows("\n".join(lines), "data.jsonl") == list(zip(records, labels, strict=True))


@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.floats(allow_nan=False, allow_infinity=False),
            st.text('abcé"; ,\t|', max_size=5).map("q{}z".format),
            st.sampled_from(["yes", "no"]),
        ),
        min_size=1,
    ),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_csv_writer_output_round_trips(tmp_path_factory, rows, separator, quoting):
    path = tmp_path_factory.mktemp("written") / "data.csv"
    path.write_text(
        format_table(rows, ["v", "w", "class"], delimiter=separator, quoting=quoting), "utf-8"
    )
    assert [(x.get("v"), x["w"], y) for x, y in TableFile(path, "class")] == rows


@pytest.mark.parametrize("name", ["data.csv", "data.jsonl"])
def test_memory_is_independent_of_file_size(tmp_path, monkeypatch, name):
    monkeypatch.setattr("streamart.files.limits.BLOCK_ROWS", 512)
    monkeypatch.setattr("streamart.files.lines._READ_SIZE_CHARACTERS", 4096)

    def measure_peak_bytes(n_rows):
        rng = random.Random(0)
        rows = {"id": [f"user{i}" for i in range(n_rows)], "class": ["a", "b"] * (n_rows // 2)}
        frame = pl.DataFrame({**rows, "v": [rng.random() for _ in range(n_rows)]})
        (frame.write_csv if name == "data.csv" else frame.write_ndjson)(tmp_path / name)
        tracemalloc.start()
        assert sum(map(len, TableFile(tmp_path / name, "class").chunks())) == n_rows
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_bytes(15_000) < 1.2 * measure_peak_bytes(3000)


def test_skipped_rows_are_reported_in_warnings(open_table):
    text = "Title\n" + format_table([["°C", "", "", ""], *ROWS, HEADER, [1, 2, "x", ""]])
    table = open_table(text + "# end\nTotal,2,,\n")
    assert len(list(table)) == 4
    assert sorted(table.notes) == [
        "A row has no label (line 8).",
        "Skipped a comment (line 9).",
        "Skipped a repeat of the header (line 7).",
        "Skipped a row of totals (line 10).",
        "Skipped a row of units (line 3).",
        "Skipped the text above the table (line 1).",
    ]


@pytest.mark.parametrize(
    ("text", "target"),
    [
        ("p,x,s\ne,x,y\np,b,s\n", "p"),
        ("p,x,s\ne,x,y\np,b,s\ne,b,s\n", "e"),
        ("p,x,s\ne,x,y\np,b,s\n", "class"),
        ("6,148,1\n1,85,0\n8,183,1\n", "1"),
        ("6,148,1\n1,85,0\n3,183,1\n4,1,0\n", "3"),
        ("0.5 1.5 rare\n0.2 0.1 usual\n0.3 0.9 usual\n", "rare"),
    ],
)
def test_data_row_is_not_used_as_header(read_rows, text, target):
    with pytest.raises(FileError, match="header=False"):
        read_rows(text, target=target)
    rows = read_rows(text, target="3", header=False)
    assert len(rows) == text.count("\n")
    assert list(rows[0][0]) == ["1", "2"]


@pytest.mark.parametrize("names", ["0,1,2,3", "400.5,401,401.5,class", "2019,2020,2021,class"])
def test_ascending_numbers_are_a_header(read_rows, names):
    text = f"{names}\n5,6,7,0\n1,1,2,1\n"
    assert len(read_rows(text, target=names.split(",")[-1], header=None)) == 2


def test_header_option_accepts_data_like_header(read_rows):
    text = "v,spam\n1,spam\n2,ham\n"
    assert read_rows(text, target="spam") == [({"v": 1}, "spam"), ({"v": 2}, "ham")]
    with pytest.raises(FileError, match="header=True"):
        read_rows("a,spam\nc,spam\na,ham\n", target="spam")
    assert len(read_rows("a,spam\nc,spam\na,ham\n", target="spam", header=True)) == 2


def test_sparse_first_row_is_not_a_title(read_rows):
    assert len(read_rows(",,7,,\n1,2,3,4,a\n1,2,3,4,b\n", target="5", header=False)) == 3


def test_duplicate_column_name_is_numbered(read_rows):
    assert read_rows("a,a,class\n1,2,x\n") == [({"a": 1, "a (2)": 2}, "x")]


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("closing_cell", ['a 5" disk', 'a disk of 5"', "no quote"])
def test_stray_quotes_do_not_merge_rows(read_rows, separator, closing_cell):
    cells = ["one", "two", '"best ever', "three", closing_cell, "four"]
    lines = [f"{cell}{separator}{'ab'[i % 2]}\n" for i, cell in enumerate(cells)]
    assert [x["v"] for x, _ in read_rows(f"v{separator}class\n" + "".join(lines))] == cells


def test_multiline_text_with_commas_is_one_cell(read_rows):
    rows = [["a", "Hello\nWell, no\n12, High St"], ["b", "x" * 200_000], ["a", 'Say "hi"']]
    assert [[y, x["v"]] for x, y in read_rows(format_table(rows, ["class", "v"]))] == rows


def test_backslash_escaped_quotes_are_parsed(read_rows):
    text = '"v","class"\n"say \\"hi\\", then go","a"\n"go","b"\n'
    assert [x["v"] for x, _ in read_rows(text)] == ['say "hi", then go', "go"]


def test_case_variants_are_one_category_unless_nominal(read_column):
    cells = ["eco", "Eco", "ECO.", "Aa", "AA", "TRUE"]
    assert read_column(cells) == ["eco"] * 3 + ["Aa", "AA", "true"]
    assert read_column(cells, nominal=["v"]) == cells
