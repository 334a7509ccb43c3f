"""JSON files: JSON Lines, an array of objects, or a sequence of indented objects."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import orjson

from streamart.encoding.json_parser import may_contain_long_integer, parse_json
from streamart.files import limits
from streamart.files.blocks import Block, build_block
from streamart.files.errors import ParseError, WarningLog
from streamart.files.lines import LineReader
from streamart.files.read_context import ReadContext, normalize_name

_COMMENT_PATTERN = r"(?://|#|```)[^\n]*"
_BLANK_OR_COMMENT_PATTERN = re.compile(rf"\s*(?:{_COMMENT_PATTERN})?")
_ITEM_SEPARATOR_PATTERN = re.compile(rf"(?:[\s,]+|{_COMMENT_PATTERN})*+")
_JSON_LINES_PATTERN = re.compile(r"\{.*\}[ \t]*(\n|$)|\{[^\n]*$")
_ROW_FORMAT_HINT = 'Each row must be one {"name": value, ...}.'
_ARROW_THRESHOLD_LINES = 20_000  # In a shorter file, importing pyarrow costs more than it saves.
_MAX_LITERAL_LENGTH = len("-Infinity")


def read_json(stream: TextIO, head: str, context: ReadContext) -> Iterator[Block]:
    """Yield the blocks of `stream`. `head`, its first characters, determines the layout."""
    is_json_lines = _JSON_LINES_PATTERN.match(head, _skip_separators(head, 0))
    for block in _read_lines(LineReader(stream), context) if is_json_lines else _read_items(stream):
        yield _unwrap_records(block, context) if len(block.line_numbers) == 1 else block


def _unwrap_records(block: Block, context: ReadContext) -> Block:
    """Return the rows inside a single object such as {"data": [...]}, if they have the target."""
    target = normalize_name(context.target or "")
    if target in map(normalize_name, block.columns):
        return block
    lists = {name: cell for name, [cell] in block.columns.items() if cell and type(cell) is list}
    tables = {name: rows for name, rows in lists.items() if set(map(type, rows)) == {dict}}
    names = [name for name, rows in tables.items() if target in map(normalize_name, rows[0])]
    if len(names) != 1:
        return block
    context.warnings.add(f"Read the rows inside {names[0]!r}")
    return build_block(tables[names[0]], [block.line_numbers[0]] * len(tables[names[0]]))


def _read_lines(reader: LineReader, context: ReadContext) -> Iterator[Block]:
    flat_parser = None
    # Half a block of dicts fits in the CPU cache, and is parsed much faster.
    while lines := reader.peek(limits.BLOCK_ROWS if flat_parser else limits.BLOCK_ROWS // 2):
        line_numbers = reader.skip(len(lines))
        if flat_parser and (columns := flat_parser.parse_columns(lines)):
            yield Block(columns, line_numbers)
        elif block := _parse_lines(lines, line_numbers, context.warnings):
            yield block
            if reader.line_number > _ARROW_THRESHOLD_LINES:
                from streamart.files.flat_json import FlatJsonParser

                flat_parser = FlatJsonParser(block, context.numeric_types)


def _parse_lines(lines: list[str], line_numbers: range, warnings: WarningLog) -> Block | None:
    if not may_contain_long_integer("\n".join(lines).encode()):
        with contextlib.suppress(orjson.JSONDecodeError):
            # Unlike `map`, a comprehension lets other threads acquire the GIL.
            return _build_validated_block([orjson.loads(line) for line in lines], line_numbers)
    records = {}
    for line_number, line in zip(line_numbers, lines, strict=True):
        if not _BLANK_OR_COMMENT_PATTERN.fullmatch(line):
            try:
                records[line_number] = parse_json(line.encode())
            except ValueError as error:
                raise ParseError(f"{error}. {_ROW_FORMAT_HINT}", line_number) from None
        elif line.strip():
            warnings.add("Skipped a comment", line_number)
    return _build_validated_block(list(records.values()), list(records)) if records else None


def _read_items(stream: TextIO) -> Iterator[Block]:
    """Decode one item at a time from a sliding buffer, so that an array may have any size."""
    decode = json.JSONDecoder().raw_decode
    buffer, line_number, is_in_array = "", 1, False
    while True:
        text = stream.read(limits.BLOCK_CHARACTERS // 2)
        buffer += text
        records, line_numbers, offset = [], [], 0
        while (start := _skip_separators(buffer, offset)) < len(buffer):
            item_line, end = line_number + buffer.count("\n", offset, start), start + 1
            if buffer[start] == ("]" if is_in_array else "["):
                is_in_array = not is_in_array
            else:
                try:
                    record, end = decode(buffer, start)
                except (ValueError, RecursionError) as error:
                    if text and len(buffer) - start <= limits.MAX_LINE_CHARACTERS:
                        break  # The next read may complete the item.
                    raise _build_decode_error(error, buffer, start, item_line) from None
                records.append(record)
                line_numbers.append(item_line)
            line_number, offset = item_line + buffer.count("\n", start, end), end
        buffer = buffer[offset:]
        if records:
            yield _build_validated_block(records, line_numbers)
        if not text:
            break
        limits.check_line_length(len(buffer) - len(text), line_number)
    if is_in_array:
        raise ParseError("the JSON array is not closed. The file may be truncated.", line_number)


def _skip_separators(text: str, offset: int) -> int:
    return match.end() if (match := _ITEM_SEPARATOR_PATTERN.match(text, offset)) else offset


def _build_decode_error(error: Exception, buffer: str, start: int, line_number: int) -> ParseError:
    if not isinstance(error, json.JSONDecodeError):
        return ParseError("the JSON is nested too deeply, or a number is too long.", line_number)
    if error.msg.startswith("Unterminated") or len(buffer) - error.pos < _MAX_LITERAL_LENGTH:
        limits.check_line_length(len(buffer) - start, line_number)
    line_number += buffer.count("\n", start, error.pos)
    return ParseError(f"invalid JSON ({error.msg}). {_ROW_FORMAT_HINT}", line_number)


def _build_validated_block(records: list[Any], line_numbers: Sequence[int]) -> Block:
    if set(map(type, records)) - {dict}:
        index = [type(record) is dict for record in records].index(False)
        raise ParseError(f"this is not a JSON object. {_ROW_FORMAT_HINT}", line_numbers[index])
    return build_block(records, line_numbers)
