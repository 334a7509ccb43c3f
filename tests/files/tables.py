"""A small table and functions that format tables as CSV."""

import csv
import io
import json

HEADER = ["temp", "amount", "city", "class"]
ROWS = [
    [-1.5, 1200.5, "Zürich", "low"],
    [2.25, 980.0, "New York", "high"],
    [0.5, 3400.75, "Paris, TX", "low"],
]
EXPECTED_ROWS = [(dict(zip(HEADER, row[:-1], strict=False)), row[-1]) for row in ROWS]
RECORDS = [{**x, "class": y} for x, y in EXPECTED_ROWS]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def format_table(rows=ROWS, header=HEADER, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue()


def format_column(cells, **dialect):
    return format_table(
        [[cell, "ab"[i % 2]] for i, cell in enumerate(cells)], ["v", "class"], **dialect
    )
