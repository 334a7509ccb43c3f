"""Parsing of numbers, codes, dates and nested values."""

import json
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamart.files import FileError, TableFile
from streamart.files.chunks import Chunk
from tests.files.tables import format_column, format_table

MULTI_BLOCK_ROWS = 5000


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,5", "2,25", "3", ""], [1.5, 2.25, 3, None]),
        (["1,200", "5", "1,200.5"], [1200, 5, 1200.5]),
        (["1,200", "1,200,000"], [1200, 1_200_000]),
        (["1.200", "1.234,5"], [1200, 1234.5]),
        (["1.200", "1.200.000"], [1200, 1_200_000]),
        (["1,200", "0,125"], [1.2, 0.125]),
        (["1\u202f234,5", "12 000"], [1234.5, 12_000]),
        (["1'234.5", "1\u2019000"], [1234.5, 1000]),
        (["1,23,456.5", "7"], [123_456.5, 7]),
        (["$1,200", "-$3", "($4.50)", "0"], [1200, -3, -4.5, 0]),
        (["3,50 €", "1.200,00 €", "4"], [3.5, 1200, 4]),
        (["EUR 12", "EUR 3.5"], [12, 3.5]),
        (["12%", "0.5 %", "0"], [12, 0.5, 0]),
        (["(1.5)", "2.5-", "\u22123", "\uff11\uff0e\uff15"], [-1.5, -2.5, -3, 1.5]),
        ([f"{i}.5 kg" for i in range(20)], [i + 0.5 for i in range(20)]),
        (["1,5E+03", "2"], [1500, 2]),
        (["1.125", "2", "3.375"], [1.125, 2, 3.375]),
        (["3.156", "332", "2.5"], [3.156, 332, 2.5]),
        (["31", "unknown", "45"], [31, None, 45]),
    ],
)
def test_unambiguous_formatted_numbers_are_parsed(read_column, cells, expected):
    assert read_column(cells) == expected
    assert read_column(cells * 1500)[-len(cells) :] == expected


@pytest.mark.parametrize(
    ("cells", "with_point", "with_comma"),
    [
        (["1,200", "5"], [1200, 5], [1.2, 5]),
        (["3.156", "332"], [3.156, 332], [3156, 332]),
        (["2.000", "500"], [2, 500], [2000, 500]),
        (["312.150", "12"], [312.15, 12], [312_150, 12]),
    ],
)
@pytest.mark.parametrize("n_preceding", [0, MULTI_BLOCK_ROWS])
def test_ambiguous_number_requires_decimal_option(
    read_column, cells, with_point, with_comma, n_preceding
):
    cells = [cells[1]] * n_preceding + cells
    with pytest.raises(FileError, match=rf"line {n_preceding + 2:,}.*decimal='\.'.*decimal=','"):
        read_column(cells)
    assert read_column(cells, decimal=".")[-2:] == with_point
    assert read_column(cells, decimal=",")[-2:] == with_comma


def test_decimal_separator_is_detected_from_other_cells(read_column, read_rows):
    assert read_column(["1,200"] * MULTI_BLOCK_ROWS + ["0,5"])[0] == 1.2
    assert read_column(["3.156", "332"] * MULTI_BLOCK_ROWS + ["1.000.000"])[0] == 3156
    assert read_column(["332"] * MULTI_BLOCK_ROWS + ["3.156", "1.000.000"])[-2] == 3156
    assert read_rows("a;b;class\n1.200;0,5;x\n")[0][0] == {"a": 1200, "b": 0.5}
    assert read_rows('a,b,class\n"1,200",0.5,x\n')[0][0] == {"a": 1200, "b": 0.5}
    rows = read_rows("a;b;class\n" + "7;0,5;x\n" * MULTI_BLOCK_ROWS + "1.200;1;x\n")
    assert rows[-1][0]["a"] == 1200


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2.5"],
        ["$1", "€2"],
        ["5%", "0.3"],
        [f"{i} {'kg' if i % 2 else 'g'}" for i in range(1, 30)],
        [f"{i}{'kg' if i % 2 else 'g'}" for i in range(1, 30)],
        [*range(40), "<5", ">90"],
        [*range(40), "lost", "lost"],
        ["0.5"] * MULTI_BLOCK_ROWS + ["1,5"],
    ],
)
def test_mixed_number_formats_are_rejected(read_column, cells):
    with pytest.raises(FileError, match=r"column 'v'.*nominal=\['v'\]"):
        read_column(cells)


def test_missing_option_adds_tokens(read_column):
    assert read_column([1, "lost", -999, 2], missing=["lost", "-999"]) == [1, None, None, 2]
    assert read_column([1] * MULTI_BLOCK_ROWS + [-999], missing=["-999"])[-1] is None


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(100, 130)), "PC 17599", "A/5 21171", "LINE"],
        [*map(str, range(100, 130)), "85123A", "C536379"],
        ["250.83", "401", "428", "V57", "E885"],
        ["1/2", "1/3", "2/3"],
        ["2", "4", "more"] * 3,
        ["0", "1", "2", "3+"] * 3,
        [f"{i}{seat}" for i in range(1, 9) for seat in "ABC"],
        ["1 year", *[f"{i} years" for i in range(2, 10)], "10+ years"] * 3,
        [f"192.168.100.{i}" for i in range(100, 130)],
    ],
)
def test_codes_are_categories(read_column, cells):
    assert [value.removeprefix("#") for value in read_column(cells)] == cells


@settings(max_examples=40, derandomize=True)
@given(
    cents=st.lists(st.integers(-(10**11), 10**11), min_size=1, max_size=8),
    separators=st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    template=st.sampled_from(["{}", "{} €", "${}", "{}%"]),
)
def test_formatted_amounts_round_trip(tmp_path_factory, cents, separators, template):
    cells = [
        template.format(f"{n / 100:,.2f}".translate(str.maketrans(",.", separators))) for n in cents
    ]
    path = tmp_path_factory.mktemp("money") / "data.csv"
    path.write_text(format_column(cells, delimiter=";"), "utf-8")
    assert [x["v"] for x, _ in TableFile(path, "class")] == [n / 100 for n in cents]


def test_long_ids_and_labels_stay_distinct(read_column, read_rows):
    ids = [10**19 + 1, 10**19 + 2, 2**70 + 1, -(2**63) - 1]
    assert read_column([7] * MULTI_BLOCK_ROWS + ids)[-4:] == ids
    records = [{"v": n, "class": n} for n in ids]
    rows = [({"v": n}, n) for n in ids]
    assert read_rows("\n".join(map(json.dumps, records)), "data.jsonl") == rows
    assert read_rows(json.dumps(records), "data.json") == rows


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-31 22:05:00",
        "2024-01-31T22:05",
        " 2024-01-31 22:05:00.000 ",
        "2024/1/31 22:05",
        "31.01.2024 22:05",
        "31/01/24 22:05:00",
        "1/31/2024 10:05 PM",
        "31-Jan-24 22:05",
        "Jan 31, 2024, 10:05 pm",
        "Wednesday, 31st January 2024 22:05",
    ],
)
def test_date_formats_give_same_timestamp(read_column, text):
    assert read_column([text, ""]) == [datetime(2024, 1, 31, 22, 5), None]


@pytest.mark.parametrize(
    "template", ["%d.%m.%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "%d-%b-%Y %H:%M:%S"]
)
def test_localized_dates_are_parsed_across_blocks(read_column, template):
    timestamps = [datetime(2024, 1, 1) + timedelta(seconds=4001 * i) for i in range(2500)]
    assert read_column([*(t.strftime(template) for t in timestamps), ""]) == [*timestamps, None]


def test_booleans_are_one_and_zero(read_column):
    assert read_column(["True", "false", "", "NA", " TRUE"]) == [1, 0, None, None, 1]
    assert read_column(["true"] * 3000 + ["maybe", "False"])[-3:] == [1, "maybe", 0]


def test_time_zone_is_preserved(read_column):
    zone = timezone(timedelta(hours=9))
    for text in ("2024-01-31T22:05:00+09:00", "Wed, 31 Jan 2024 22:05:00 +0900"):
        [timestamp] = read_column([text])
        assert (timestamp, timestamp.hour) == (datetime(2024, 1, 31, 22, 5, tzinfo=zone), 22)
    assert read_column(["2024-01-31 22:05:00 UTC"]) == [datetime(2024, 1, 31, 22, 5, tzinfo=UTC)]


def test_date_order_comes_from_file_or_option(read_column):
    february, january = datetime(2024, 2, 1), datetime(2024, 1, 2)
    with pytest.raises(FileError, match=r"line 2.*'01/02/2024'.*dates='day-first'"):
        read_column(["01/02/2024", "03/02/2024"])
    assert read_column(["01/02/2024"], dates="day-first") == [february]
    assert read_column(["01/02/2024"], dates="month-first") == [january]
    assert read_column(["01/02/2024"] * MULTI_BLOCK_ROWS + ["13/02/2024"])[0] == february
    assert read_column(["01/02/2024"] * MULTI_BLOCK_ROWS + ["02/13/2024"])[0] == january
    assert read_column(["01.02.2024"]) == [february]
    with pytest.raises(FileError, match=r"line 3.*day-first, which '02/13/2024' is not"):
        read_column(["13/02/2024", "02/13/2024"])


def test_serial_dates_are_detected_by_name_and_range(read_rows):
    names = ["OrderDate", "update", "date_key", "class"]
    rows = read_rows(
        format_table([[45322.9201388889, 45322, 20240131, "a"], ["", 1, 2, "b"]], names)
    )
    timestamp = datetime(2024, 1, 31, 22, 5)
    assert rows[0][0] == {"OrderDate": timestamp, "update": 45322, "date_key": 20240131}
    assert "OrderDate" not in rows[1][0]


@pytest.mark.parametrize("last_cell", ["", "NA"])
@pytest.mark.parametrize(
    "text", ["2024-W05-3", "20240131T0000", "2024-01-31T00", "2024-01-30T24:00"]
)
def test_date_column_accepts_every_iso_form(read_column, text, last_cell):
    values = read_column(["2024-01-29", "2024-01-30", text, last_cell])
    assert values[2:] == [datetime(2024, 1, 31), None]


@pytest.mark.parametrize("last_cell", ["", "NA"])
def test_hour_24_is_midnight_of_the_next_day(read_column, last_cell):
    values = read_column(["30.01.2024 23:00", "30.01.2024 24:00", "31.01.2024 00:00", last_cell])
    assert values[1:3] == [datetime(2024, 1, 31)] * 2


def test_invalid_date_is_missing_with_warning(open_table):
    table = open_table(format_column(["2024-01-31", "2024-02-01", "0000-00-00"]))
    assert [x.get("v") for x, _ in table] == [datetime(2024, 1, 31), datetime(2024, 2, 1), None]
    assert table.notes == ["Read an invalid date in 'v' as missing (line 4)."]


def test_flat_rows_expand_timestamps_and_nested_values(open_table):
    record = {"at": "2024-01-31 22:30:00", "s": {"heat": 1, "v": [2, None]}, "class": "a"}
    [chunk] = open_table(json.dumps(record), "data.jsonl").chunks()
    assert chunk.rows == [{"at": datetime(2024, 1, 31, 22, 30), "s": record["s"]}]
    assert Chunk.concatenate([chunk[:0], chunk]).flat_rows == [
        {"at@hour": 22.5, "at@weekday": 2, "at@season": 1 + 30 / 31, "s.heat": 1, "s.v.0": 2}
    ]


def test_chunks_have_event_times_and_exclude_label_time_feature(open_table):
    rows = [["2024-01-31T10:00+01:00", "", 1, "a"]] * MULTI_BLOCK_ROWS
    rows.append(["2024-01-31T11:00+01:00", "2024-02-01T00:00Z", 2, "b"])
    text = format_table(rows, ["at", "labeled_at", "v", "class"])
    chunks = open_table(text, time="AT", label_time="labeled_at").chunks()
    last = Chunk.concatenate(list(chunks))[-2:]
    assert last.times.tolist() == [datetime(2024, 1, 31, 9), datetime(2024, 1, 31, 10)]
    assert last.label_times.tolist() == [None, datetime(2024, 2, 1)]
    assert list(last.columns) == ["at", "v"]
    first = next(open_table(text, time="v", drop=["v"]).chunks())
    assert first.times.dtype == np.float64
    assert "v" not in first.columns
    with pytest.raises(FileError, match="line 2: this row has no time in 'labeled_at'"):
        list(open_table(text, time="labeled_at"))


def test_label_times_concatenate_after_a_block_without_any(open_table):
    rows = [["", 1, "a"]] * MULTI_BLOCK_ROWS + [["2024-02-01", 2, "b"]]
    table = open_table(format_table(rows, ["labeled_at", "v", "class"]), label_time="labeled_at")
    label_times = Chunk.concatenate(list(table.chunks())).label_times
    assert label_times.tolist() == [None] * MULTI_BLOCK_ROWS + [datetime(2024, 2, 1)]


def test_time_column_accepts_iso_text_that_is_not_inferred_as_dates(open_table):
    [chunk] = open_table(format_column(["20240131T1030", "2024-W05-4"]), time="v").chunks()
    assert chunk.times.tolist() == [datetime(2024, 1, 31, 10, 30), datetime(2024, 2, 1)]


@pytest.mark.parametrize("value", ["soon", "10:30", [1, 2]])
@pytest.mark.parametrize("option", ["time", "label_time"])
def test_time_column_of_other_values_is_rejected(read_rows, option, value):
    with pytest.raises(FileError, match="line 1: column 't' holds neither dates nor numbers"):
        read_rows(json.dumps({"t": value, "v": 1, "class": "a"}), "data.jsonl", **{option: "t"})
