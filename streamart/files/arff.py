"""Weka's ARFF format, parsed with liac-arff or, for simple dense blocks, with NumPy.

liac-arff validates dense and sparse rows against the header. This module handles what it does not
support: weights, dates, relational attributes, tabs and trailing comments.
"""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from typing import Any

import arff

from streamart.files import limits
from streamart.files.blocks import Block
from streamart.files.errors import ParseError
from streamart.files.lines import LineReader
from streamart.files.quoting import split_columns
from streamart.files.read_context import ReadContext

_TOKEN_PATTERN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|%.*|[{}]|[^\s,{}%]+""")
_SPECIAL_CHARACTER_PATTERN = re.compile(r"""[\s{%'"]""")
_MAX_CAUSE_CHARACTERS = 200  # liac-arff may quote an entire line
_JAVA_TO_STRPTIME = {
    **{"y": "%Y", "yy": "%y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j"},
    **{"H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f", "a": "%p"},
    **{"E": "%a", "EEEE": "%A", "X": "%z", "Z": "%z", "z": "%Z"},
}

type NumberedLines = Iterator[tuple[int, str]]


@dataclasses.dataclass
class _Relation:
    """A header for liac-arff, and converters by column index for the types that it lacks."""

    header: list[str] = dataclasses.field(default_factory=lambda: ["@relation r"])
    converters: dict[int, Callable[[str], Any]] = dataclasses.field(default_factory=dict)

    def load_rows(self, rows: Iterable[str]) -> Any:
        lines = itertools.chain(self.header, ["@data"], rows)
        dataset = arff.load(lines, return_type=arff.DENSE_GEN)
        return dataset | {"data": map(self._convert_row, dataset["data"])}

    def _convert_row(self, row: list[Any]) -> list[Any]:
        for index, convert in self.converters.items():
            row[index] = row[index] and convert(row[index])
        return row

    def parse_nested_rows(self, text: str) -> list[dict[str, Any]]:
        """Return the rows in one cell of a relational attribute."""
        dataset = self.load_rows(_normalize_row(line)[0] for line in text.split("\n"))
        names = [name for name, _ in dataset["attributes"]]
        return [dict(zip(names, row, strict=True)) for row in dataset["data"]]


def read_arff(reader: LineReader, context: ReadContext) -> Iterator[Block]:
    numbered_lines = reader.iter_numbered_lines()
    relation = _read_header(numbered_lines, "@data")
    limits.check_column_count(len(relation.header) - 1)
    with _translate_errors(lambda: None):
        types = dict(relation.load_rows([])["attributes"])
    unconverted = (name for index, name in enumerate(types) if index not in relation.converters)
    nominal_columns = {name for name in unconverted if types[name] != "NUMERIC"}
    yield Block(dict.fromkeys(types, ()), ())
    if not (first_line := next(numbered_lines, None)):
        return
    reader.skip(first_line[0] - reader.line_number)
    for lines, line_numbers in reader.iter_batches(limits.compute_block_rows(len(types))):
        if columns := _parse_simple_rows(lines, types, context.numeric_types):
            yield Block(columns, line_numbers, None, nominal_columns)
            continue
        rows, row_lines, weights = _parse_rows(zip(line_numbers, lines, strict=True), relation)
        if is_weighted := any(weight != 1.0 for weight in weights):
            context.warnings.add("The file has row weights, which are used in learning")
        if rows:
            columns = dict(zip(types, zip(*rows, strict=True), strict=True))
            yield Block(columns, row_lines, None, nominal_columns, weights if is_weighted else None)


def _parse_rows(
    lines: NumberedLines, relation: _Relation
) -> tuple[list[list[Any]], list[int], list[float]]:
    """Return the cells, the line number and the weight of each row."""
    line_numbers, weights, line_number = [], [], None

    def iter_rows() -> Iterator[str]:
        nonlocal line_number
        for line_number, line in lines:
            row, weight = _normalize_row(line)
            if row:
                line_numbers.append(line_number)
                weights.append(weight)
                yield row

    with _translate_errors(lambda: line_number):
        return list(relation.load_rows(iter_rows())["data"]), line_numbers, weights


def _parse_simple_rows(
    lines: list[str], types: dict[str, Any], numeric_columns: Collection[str]
) -> dict[str, Any] | None:
    """Return the columns if all cells are numbers or nominal values. NumPy is 5 times faster."""
    categories = {name: values for name, values in types.items() if isinstance(values, list)}
    nominal_values = set().union(*categories.values())
    if "STRING" in types.values() or any(v in (None, "nan") or "?" in v for v in nominal_values):
        return None
    rows = [line.removesuffix(",").replace("?", "nan") for line in lines]
    dtypes = (object if name in categories else float for name in types)
    with contextlib.suppress(KeyError, ValueError):
        if (arrays := split_columns(rows, dtypes, ",", "'")) is None:
            return None
        columns = {}
        for name, array in zip(types, arrays, strict=True):
            columns[name] = array.copy() if name in numeric_columns else array.tolist()
            if name in categories:
                values_by_cell = {value: value for value in categories[name]} | {"nan": None}
                columns[name] = list(map(values_by_cell.__getitem__, columns[name]))
        return columns
    return None


@contextlib.contextmanager
def _translate_errors(get_line_number: Callable[[], int | None]) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise
    except (arff.ArffException, ValueError, re.error) as error:
        cause = getattr(error, "message", None) or str(error)
        # liac-arff's line number is wrong, because it does not receive every line.
        cause = re.sub(r",? ?(at|in) line %d", "", cause).rstrip(".")[:_MAX_CAUSE_CHARACTERS]
        message = f"this does not match the ARFF header ({cause})."
        raise ParseError(message, get_line_number()) from None


def _tokenize_line(line: str) -> list[str]:
    """Split `line` at commas, spaces and tabs, as Weka does, and drop a trailing comment."""
    return [token for token in _TOKEN_PATTERN.findall(line) if token[0] != "%"]


def _read_header(lines: NumberedLines, end_keyword: str) -> _Relation:
    relation = _Relation()
    for line_number, line in lines:
        keyword, *tokens = _tokenize_line(line) or ["@relation"]
        if keyword.lower() == end_keyword:
            return relation
        if keyword.lower() == "@relation":
            continue
        if keyword.lower() != "@attribute" or len(tokens) < 2:
            raise ParseError("expected @relation, @attribute NAME TYPE or @data.", line_number)
        name, type_name, *arguments = tokens
        type_name, index = type_name.lower(), len(relation.header) - 1
        if type_name == "{" and arguments[-1:] == ["}"]:
            type_name = "{" + ",".join(arguments[:-1]) + "}"
        elif type_name in ("numeric", "real", "integer"):
            type_name = "numeric"  # Weka treats all three alike, and ignores a range after them.
        elif type_name == "date":
            type_name, relation.converters[index] = "string", _build_date_parser(arguments)
        elif type_name == "relational":
            nested = _read_header(lines, "@end")
            type_name, relation.converters[index] = "string", nested.parse_nested_rows
        elif type_name != "string":
            raise ParseError(f"{type_name[:60]!r} is not an ARFF attribute type.", line_number)
        # liac-arff extends a quoted name to the last occurrence of its quote character.
        quoted_name = f'"{name[1:-1]}"' if name[0] == "'" and '"' not in type_name else name
        relation.header.append(f"@attribute {quoted_name} {type_name}")
    raise ParseError(f"the ARFF header has no {end_keyword}.")


def _build_date_parser(tokens: list[str]) -> Callable[[str], datetime]:
    """Return a parser for the Java date pattern in `tokens`, or for ISO 8601 if there is none."""

    def translate_field(match: re.Match[str]) -> str:
        if (field := match[0])[0] == "'":
            return field.strip("'")
        return _JAVA_TO_STRPTIME.get(field) or _JAVA_TO_STRPTIME.get(field[0], field)

    java_pattern = re.sub(r"""^(['"])(.*)\1$""", r"\2", "".join(tokens)).replace("\\'", "'")
    pattern = re.sub(r"'[^']*'|([a-zA-Z])\1*", translate_field, java_pattern)

    def parse_date(text: str) -> datetime:
        if text == "0":  # liac-arff's value for a cell that a sparse row omits
            return datetime(1970, 1, 1)
        return datetime.strptime(text, pattern) if pattern else datetime.fromisoformat(text)

    return parse_date


def _normalize_row(line: str) -> tuple[str, float]:
    """Return `line` in the syntax that liac-arff accepts, and its weight."""
    line = line.strip().removesuffix(",")  # MOA ends each row with a comma.
    if not _SPECIAL_CHARACTER_PATTERN.search(line):
        return line, 1.0
    tokens, weight = _tokenize_line(line), 1.0
    if len(tokens) > 3 and tokens[-3] == "{" and tokens[-1] == "}":
        tokens, weight = tokens[:-3], float(tokens[-2])
        if not 0 <= weight < float("inf"):
            raise ValueError(f"a weight must be finite and non-negative, not {weight}")
    if tokens[:1] != ["{"]:
        return ",".join(tokens), weight
    indexes, values = tokens[1:-1:2], tokens[2::2]
    if tokens[-1] != "}" or len(tokens) % 2 or not all(map(str.isdecimal, indexes)):
        raise ValueError("a sparse row must be index-value pairs between braces")
    return "{" + ",".join(map(" ".join, zip(indexes, values, strict=True))) + "}", weight
