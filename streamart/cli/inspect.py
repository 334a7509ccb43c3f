"""`streamart inspect`: describe a saved model or the state of a run."""

import json
from pathlib import Path
from typing import Any

import click

from streamart.cli import UserError
from streamart.loading import is_state_file, load
from streamart.runtime import open_state
from streamart.runtime.status import describe_saved_object, describe_state

_FIELD_TITLES = {
    "seq": "last stored seq",
    "error_rate": "L(t)",
    "seconds_since_label": "label age in s",
    "lines_since_label": "lines since it",
}
_MAX_LIST_ITEMS = 12


@click.command("inspect")
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--key", metavar="KEY", help="In a state with keys, describe this key's model.")
@click.option("--json", "as_json", is_flag=True, help="Write one JSON object, with no truncation.")
def command(path: Path, key: str | None, as_json: bool) -> None:
    """Describe a saved model, or the state of a run.

    The run may be active. A sender should resume after its last stored seq.
    """
    try:
        if is_state_file(path):
            with open_state(path) as processor:
                summary = describe_state(processor, key)
        else:
            summary = describe_saved_object(load(path, key))
    except KeyError as error:
        raise UserError(f"{path}: {error.args[0]}") from None
    except (OSError, ValueError) as error:
        raise UserError(str(error)) from None
    if as_json:
        click.echo(json.dumps(summary, skipkeys=True, default=list))
        return
    for name, value in summary.items():
        title = _FIELD_TITLES.get(name, name.replace("_", " "))
        click.echo(f"{title:<17}{_format_field(name, value)}")


def _format_percentage(fraction: float | None) -> str:
    return "none" if fraction is None else f"{fraction:.2%}"


def _format_field(name: str, value: Any) -> str:
    match value:
        case None:
            return "none"
        case float():
            return _format_percentage(value) if name == "accuracy" else f"{value:.3f}"
        case dict() if name == "rare_class":
            items = [f"{k} {_format_percentage(v)}" for k, v in value.items() if k != "label"]
            return ", ".join([repr(value["label"]), *items])
        case dict():
            return ", ".join(f"{key}={item!r}" for key, item in value.items())
        case list():
            items = [*map(repr, value[:_MAX_LIST_ITEMS]), *["..."] * (len(value) > _MAX_LIST_ITEMS)]
            return f"{len(value)}: {', '.join(items)}" if value else "none"
    return str(value)
