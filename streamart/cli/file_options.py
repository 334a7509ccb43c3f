"""The options of `streamart evaluate` that control how a file is parsed."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import click

from streamart.cli import UserError
from streamart.files.dates import DATE_ORDERS
from streamart.files.errors import format_names


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """The keyword arguments of `TableFile`."""

    target: str | None = None
    drop: tuple[str, ...] = ()
    nominal: tuple[str, ...] = ()
    encoding: str = "utf-8"
    header: bool | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = ()
    part: str | None = None


def build_option(names: str, metavar: str, help: str, **kwargs: Any) -> Callable[[Any], Any]:
    """Return a `click.option` decorator for the space-separated `names`."""
    help += " Repeatable." if kwargs.get("multiple") else ""
    return click.option(*names.split(), metavar=metavar, help=help, **kwargs)


def _parse_target_option(ctx: click.Context, _: object, names: tuple[str, ...]) -> str | None:
    if len(set(names)) > 1:
        raise UserError(
            f"--target was given {format_names(names)}, but a model predicts one column. "
            "Run once per target, and --drop the others, which would leak the label."
        )
    return names[0] if names else None


def _parse_separator_option(ctx: click.Context, _: object, text: str | None) -> str | None:
    return text and {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


_FILE_OPTIONS = [
    click.option(
        "--target",
        "-t",
        metavar="COLUMN",
        multiple=True,
        callback=_parse_target_option,
        help="The label column of a file.",
    ),
    build_option("--drop", "COLUMN", "A column to exclude.", multiple=True),
    build_option("--nominal", "COLUMN", "A numeric column to treat as categorical.", multiple=True),
    build_option("--encoding", "NAME", "The text encoding, if not UTF-8.", default="utf-8"),
    click.option(
        "--header/--no-header",
        default=None,
        help="Accept a header that resembles data, or name the columns 1, 2, 3 and so on.",
    ),
    build_option(
        "--separator",
        "CHARACTER",
        "The cell separator, if it is not detected: a character, 'tab' or 'space'.",
        callback=_parse_separator_option,
    ),
    click.option(
        "--decimal", type=click.Choice([".", ","]), help="The decimal separator, if ambiguous."
    ),
    click.option("--dates", type=click.Choice(DATE_ORDERS), help="The date order, if ambiguous."),
    build_option("--missing", "TEXT", "An additional missing-value token.", multiple=True),
    build_option("--part", "NAME", "The sheet of a workbook, or the member of a zip archive."),
]


def add_file_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the file options to a click command, which receives them as `file_options`."""

    @functools.wraps(command)
    def wrapper(**kwargs: Any) -> None:
        values = {field.name: kwargs.pop(field.name) for field in dataclasses.fields(FileOptions)}
        command(file_options=FileOptions(**values), **kwargs)

    for option in reversed(_FILE_OPTIONS):
        option(wrapper)  # It records the option on the function.
    return wrapper
