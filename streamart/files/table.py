"""A file as a stream of labeled rows."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from streamart.encoding.limits import MAX_FEATURES
from streamart.files.block_parser import BlockParser, ColumnRoles
from streamart.files.blocks import Block
from streamart.files.chunks import Chunk, FeatureDict
from streamart.files.columns import ColumnContext
from streamart.files.dates import DATE_ORDERS
from streamart.files.errors import ErrorHint, FileError, ParseError, WarningLog, format_names
from streamart.files.format_detection import FormatDetector
from streamart.files.formats import read_blocks
from streamart.files.read_context import ReadContext, normalize_name, resolve_name
from streamart.files.type_inference import FeatureParser


class TableFile:
    """A table, workbook, JSON, Parquet, ARFF or LIBSVM file, as a river stream of `(x, y)`.

    The file name suffix determines the format, and the file may be compressed. Each pass reads it
    one block at a time. Invalid content raises `FileError` with the line number and a fix. After a
    pass, `notes` lists the warnings.

    Parameters
    ----------
    path
        The path of the file.
    target
        The label column. Case is ignored if only one column matches.
    drop
        Columns to exclude.
    nominal
        Categorical columns that look numeric, such as postal codes. Include the target to read its
        labels verbatim.
    encoding
        The encoding of a text format.
    header
        False names the columns "1", "2", "3" and so on. True accepts a header that looks like data.
    separator
        The character between cells. A space matches any run of spaces and tabs.
    decimal
        The decimal separator, "." or ",". Required only if every number is ambiguous.
    dates
        The date order, "day-first" or "month-first". Required only if every date is ambiguous.
    missing
        Additional tokens that denote a missing value.
    part
        The sheet of a workbook or the member of a zip archive, if there are several.
    time
        The column of event times, for `chunks`. It remains a feature unless it is dropped.
    label_time
        The column of label arrival times, for `chunks`. It is never a feature.

    Examples
    --------
    >>> from river import datasets
    >>> from streamart.files import TableFile
    >>> x, y = next(iter(TableFile(datasets.Phishing().path, target="is_phishing")))
    >>> x["popup_window"], y
    (0.0, 1)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        target: str | None,
        drop: Collection[str] = (),
        nominal: Collection[str] = (),
        encoding: str = "utf-8",
        *,
        header: bool | None = None,
        separator: str | None = None,
        decimal: str | None = None,
        dates: str | None = None,
        missing: Collection[str] = (),
        part: str | None = None,
        time: str | None = None,
        label_time: str | None = None,
    ) -> None:
        self.path = Path(path)
        self.name = self.path.name
        self.features: dict[str, FeatureParser] = {}
        drop, nominal, missing = (
            [v] if isinstance(v, str) else v for v in (drop, nominal, missing)
        )
        self.decimal, self.dates, self.missing = decimal, dates, frozenset(missing)
        referenced = [name for name in (target, *drop, *nominal, time, label_time) if name]
        self._initial_context = ReadContext(target, referenced, encoding, header, separator, part)
        self._read_context = self._create_read_context()
        self._check_options()
        with self._translate_errors():
            self._columns = self._find_columns(referenced)
            if not target:
                option, names = self.spell_option("target"), format_names(self._columns)
                raise ParseError(f"name the labels with {option}. Columns found: {names}.")
            self.target = self.column_named(target)
            self._roles = ColumnRoles(
                self.target,
                set(map(self.column_named, drop)),
                set(map(self.column_named, nominal)),
                time and self.column_named(time),
                label_time and self.column_named(label_time),
            )
            if self.target in (*self._roles.drop, self._roles.time, self._roles.label_time):
                raise ParseError(f"the target {self.target!r} cannot be dropped or be a time.")

    @property
    def notes(self) -> list[str]:
        """The warnings of the latest pass, about skipped rows and inferred formats."""
        return self._read_context.warnings.format_messages()

    @property
    def share_read(self) -> float:
        """The progress of the latest pass, from 0 to 1."""
        return self._read_context.progress

    def column_named(self, name: str) -> str:
        """Resolve `name` to a column, ignoring case and surrounding spaces if it is not exact."""
        with self._translate_errors():
            return resolve_name(name, self._columns)

    def spell_option(self, option: str, value: Any = None) -> str:
        """Format an argument for an error message. The command line overrides this with flags."""
        return f"the argument {option}" if value is None else f"{option}={value!r}"

    def __iter__(self) -> Iterator[tuple[FeatureDict, Any]]:
        for chunk in self.chunks():
            yield from zip(chunk.rows, chunk.labels, strict=True)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the rows in chunks, with their weights and event times."""
        context = self._read_context = self._create_read_context()
        parser = None
        with self._translate_errors():
            for block in read_blocks(self.path, context):
                if not block.line_numbers:
                    continue
                if parser is None:
                    detector = FormatDetector(block, self._reread_blocks)
                    options = self.decimal, self.dates, self.missing
                    column_context = ColumnContext(detector, context.warnings, *options)
                    parser = BlockParser(self._roles, column_context, context.is_typed)
                    self.features = parser.feature_parsers
                yield parser.parse_block(block)
                context.numeric_types = parser.get_numeric_types()
            if parser is None:
                names = format_names(self._columns)
                raise ParseError(f"there are no rows below the header. Columns found: {names}.")
            parser.validate_columns()

    def _create_read_context(self) -> ReadContext:
        return dataclasses.replace(self._initial_context, warnings=WarningLog())

    def _reread_blocks(self) -> Iterator[Block]:
        return read_blocks(self.path, self._create_read_context())

    def _check_options(self) -> None:
        encoding, separator = self._initial_context.encoding, self._initial_context.separator
        try:
            "".encode(encoding)
        except LookupError:
            option = self.spell_option("encoding", encoding)
            raise FileError(f"{option}: there is no such text encoding") from None
        if separator is not None and (len(separator) != 1 or separator in '"\r\n\\'):
            option = self.spell_option("separator", separator)
            raise FileError(f"{option}: expected one character other than a quote or a backslash")
        for name, choices in {"decimal": (".", ","), "dates": DATE_ORDERS}.items():
            if (value := getattr(self, name)) not in (None, *choices):
                option = self.spell_option(name, value)
                raise FileError(f"{option}: expected one of {format_names(choices)}")

    def _find_columns(self, referenced: list[str]) -> list[str]:
        """Return the header or, without one, the keys until all of `referenced` have appeared."""
        names: dict[str, None] = {}
        unseen = set(map(normalize_name, referenced))
        for block in read_blocks(self.path, self._read_context):
            matches = [name for name in block.columns if normalize_name(name) in unseen]
            unseen -= set(map(normalize_name, matches))
            names |= dict.fromkeys(block.columns if len(names) < MAX_FEATURES else matches)
            if names and not (unseen and block.line_numbers):
                return sorted(names) if block.line_numbers else list(names)
        if not names:
            raise ParseError("there are no rows.")
        return sorted(names)

    @contextlib.contextmanager
    def _translate_errors(self) -> Iterator[None]:
        """Convert parse, decoding and I/O errors to a `FileError` that starts with the path."""
        try:
            yield
        except ParseError as error:
            raise self._build_error(error.message, error.line_number, *error.hints) from None
        except UnicodeError:
            raise self._build_error(
                f"this is not {self._initial_context.encoding} text. Save it as UTF-8.",
                None,
                ErrorHint("For a spreadsheet's 'Unicode text'", "encoding", "utf-16"),
                ErrorHint("For Western Windows", "encoding", "cp1252"),
            ) from None
        except OSError as error:
            raise self._build_error(f"{error.strerror or error}.", None) from None

    def _build_error(self, cause: str, line_number: int | None, *hints: ErrorHint) -> FileError:
        unit = self._read_context.warnings.location_unit
        location = f", {unit} {line_number:,}" if line_number else ""
        fixes = (f" {h.condition}, pass {self.spell_option(h.option, h.value)}." for h in hints)
        return FileError(f"{self.path}{location}: {cause}{''.join(fixes)}")
