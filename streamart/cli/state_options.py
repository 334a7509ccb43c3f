"""The options that `streamart run` and `streamart serve` share, and the state that they open."""

import contextlib
import dataclasses
import functools
import os
import signal
import sqlite3
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from streamart.base import StreamClassifier
from streamart.cli import UserError, entry_points
from streamart.cli.initial_model import load_initial_model
from streamart.cli.log import log_message
from streamart.cli.models import build_native_model
from streamart.cli.precompile import precompile_entry_points
from streamart.core.durations import parse_rows_or_duration
from streamart.encoding.json_parser import parse_json
from streamart.processing.wrappers import unwrap_model
from streamart.runtime import KeyedProcessor, ResponseOptions, Run, Settings
from streamart.runtime.event_parser import format_label
from streamart.runtime.recovery import read_snapshot
from streamart.runtime.store import Store
from streamart.runtime.transport import ShutdownState, handle_shutdown_signals
from streamart.storage.codec import read_model_class
from streamart.tasks.labels import parse_label

DEFAULT_MODEL = "StreamARTMAP"
_FIELD_OPTIONS = ("target", "id", "key", "weight", "time")


def _check_timeout(text: str) -> str:
    parse_rows_or_duration(text)
    return text


def _parse_default_label(text: str) -> Any:
    """Parse `text` as JSON if it is valid, so that 0 and false are typed as in a line."""
    value: Any = text
    with contextlib.suppress(ValueError):
        value = parse_json(os.fsencode(text))
    format_label(label := parse_label(value))  # raises if JSON cannot represent the label
    return label


def _build_field_option(name: str, description: str, **options: Any) -> Any:
    return click.option(name, metavar="FIELD", help=description, **options)


def _build_limit_option(name: str, unit: str, description: str) -> Any:
    default = getattr(Settings, name[2:].replace("-", "_")) or "100000, or none with --wait"
    text = f"{description}  [default: {default}]"
    return click.option(name, type=click.IntRange(min=1), metavar=unit, help=text)


_OPTIONS = (
    click.option(
        "--state",
        required=True,
        type=click.Path(dir_okay=False, path_type=Path),
        help="The file that stores the model and the pending rows. It is created if it is missing.",
    ),
    _build_field_option("--target", "The field that holds the label.", required=True),
    _build_field_option("--id", "The field that matches a delayed label to its row."),
    _build_field_option("--key", "Keep a model for each value of this field."),
    _build_field_option("--weight", "The field that holds a row's weight."),
    _build_field_option("--time", "The feature that holds a row's event time."),
    click.option(
        "--wait",
        metavar="ROWS|DURATION",
        type=_check_timeout,
        help="The label timeout, such as 500 rows, or 30d with --time.  "
        "[default: estimated from the delays]",
    ),
    click.option(
        "--otherwise",
        metavar="LABEL",
        type=_parse_default_label,
        help="The default label of a row that has none after --wait.",
    ),
    click.option(
        "--model",
        metavar="NAME",
        help="The model of a new state, such as 'FuzzyARTMAP(vigilance=0.8)'.  "
        f"[default: {DEFAULT_MODEL}]",
    ),
    click.option(
        "--start-from",
        type=click.Path(dir_okay=False, path_type=Path),
        help="A saved model, or another state, that initializes a new state or a new key. "
        "Its label timeout and query budget also apply, unless options override them.",
    ),
    click.option(
        "--reasons",
        type=click.IntRange(min=0),
        default=0,
        metavar="N",
        help="Add the N largest feature attributions to each prediction.",
    ),
    click.option("--novelty", is_flag=True, help="Add a novelty score to each prediction."),
    click.option(
        "--ask",
        type=click.FloatRange(0, 1),
        metavar="SHARE",
        help="Report for each unlabeled row whether to query its label, for this fraction of rows.",
    ),
    click.option(
        "--watch/--no-watch",
        default=None,
        help="Whether to report drift in the features.  [default: watch]",
    ),
    _build_limit_option("--max-waiting", "ROWS", "The maximum number of pending rows per key."),
    _build_limit_option("--max-waiting-mb", "MB", "The maximum size of the pending rows per key."),
    _build_limit_option("--max-memory-mb", "MB", "With --key, evict idle models above this size."),
    click.option(
        "--report-every",
        type=click.FloatRange(min=0),
        default=10,
        show_default=True,
        metavar="SECONDS",
        help="The interval between progress messages on standard error, while lines arrive.",
    ),
)


@dataclasses.dataclass
class StateOptions:
    """The options of one command. `explicit_settings` has the `Settings` that the user gave."""

    state_path: Path
    initial_model_path: Path | None
    report_interval_seconds: float
    response_options: ResponseOptions
    explicit_settings: dict[str, Any]


def add_state_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options to a click command, which receives them as the argument `options`."""

    @functools.wraps(command)
    def run_command(state: Path, start_from: Path | None, report_every: float, **rest: Any) -> None:
        response_options = ResponseOptions(rest.pop("reasons"), rest.pop("novelty"))
        settings = {field.name: rest.pop(field.name) for field in dataclasses.fields(Settings)}
        explicit = {name: value for name, value in settings.items() if value is not None}
        options = StateOptions(state, start_from, report_every, response_options, explicit)
        command(options=options, **rest)

    decorated: Callable[..., None] = run_command
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


@contextlib.contextmanager
def open_run(options: StateOptions) -> Iterator[tuple[Run, ShutdownState]]:
    """Open and start the run, and finalize its state if the block exits without an error.

    SIGTERM or SIGINT exits immediately during compilation, and later sets the `ShutdownState`.
    """
    state, start_from = options.state_path, options.initial_model_path
    explicit = options.explicit_settings
    if "model" in explicit and start_from:
        raise UserError("give --model or --start-from, not both")
    if not state.parent.is_dir():
        raise UserError(f"--state {state}: there is no directory {state.parent}")
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGINT):
            stack.callback(signal.signal, number, signal.signal(number, _exit_before_start))
        try:
            processor = None
            if state.exists():
                _precompile_for_state(state)
            else:  # before `Run`, so that an invalid option creates no empty state
                processor = _create_processor(explicit, start_from)
            shutdown = stack.enter_context(handle_shutdown_signals())
            run = stack.enter_context(Run(state))
            if run.recovered_processor:
                _apply_options(run.recovered_processor, explicit, state)
            processor = (
                run.recovered_processor or processor or _create_processor(explicit, start_from)
            )
        except (OSError, TypeError, ValueError) as error:
            raise UserError(str(error)) from None
        try:
            run.start(processor)
            yield run, shutdown
            if warning := run.finalize_state():
                log_message(warning)
        except (OSError, sqlite3.Error) as error:
            raise click.ClickException(
                f"stopped by a failed read or write: {error}. "
                f"Every line that has a response is stored in {state}."
            ) from None


def log_ready_message(run: Run, suffix: str = "") -> None:
    cache = run.processor.model_cache
    log_message(
        f"Ready: {type(cache.template_model).__name__} in {run.path}, last stored seq "
        f"{run.processor.counts.seq}, {cache.totals.waiting} waiting{suffix}"
    )


def _exit_before_start(signal_number: int, frame: object) -> None:
    log_message(f"Stopped ({signal.Signals(signal_number).name}) before any line was read")
    sys.exit(0)


def _create_processor(explicit: dict[str, Any], start_from: Path | None) -> KeyedProcessor:
    if start_from:
        model, inherited = load_initial_model(start_from)
    else:
        model, inherited = _build_state_model(explicit.get("model", DEFAULT_MODEL)), {}
    settings = _validate_settings(Settings(**inherited | explicit))
    _precompile_for_model(unwrap_model(model))
    return KeyedProcessor.from_model(model, settings)


def _precompile_for_state(state: Path) -> None:
    try:
        with contextlib.closing(Store(state)) as store:
            snapshot = read_snapshot(store)
        model = snapshot and read_model_class(snapshot.artifacts["template"])()
    except Exception:  # `Run` opens the state next, and reports the cause.
        return
    if model:
        _precompile_for_model(model)


def _precompile_for_model(model: StreamClassifier[Any]) -> None:
    precompile_entry_points([entry_points.get_model_entry_point(model), *entry_points.SHARED])


def _apply_options(processor: KeyedProcessor, explicit: dict[str, Any], state: Path) -> None:
    """Apply the options to a recovered run. They may change limits, and add any field but `key`."""
    settings = processor.settings
    for name in _FIELD_OPTIONS:
        stored = getattr(settings, name)
        if (stored is not None or name == "key") and explicit.get(name, stored) != stored:
            raise UserError(
                f"--{name} {explicit[name]} contradicts {state}, which has "
                f"{'none' if stored is None else repr(stored)}; "
                f"for other fields, create a new state with --start-from {state}"
            )
    # The --model that created the state is always accepted, even if an upgrade changed a default.
    if (spec := explicit.get("model")) and spec != settings.model:
        template_model = processor.model_cache.template_model
        if mismatch := _describe_model_mismatch(template_model, _build_state_model(spec)):
            raise UserError(
                f"--model {spec} contradicts {state}, which holds {mismatch}; "
                "omit --model, or use a new state"
            )
    processor.apply_settings(_validate_settings(dataclasses.replace(settings, **explicit)))


def _validate_settings(settings: Settings) -> Settings:
    options: dict[str, str] = {}
    for name in _FIELD_OPTIONS:
        field = getattr(settings, name)
        if field is not None and options.setdefault(field, name) != name:
            raise UserError(f"--{name} and --{options[field]} must name different fields")
    if settings.otherwise is not None and settings.wait is None:
        raise UserError("--otherwise needs --wait, the timeout after which a row gets that label")
    if settings.has_duration_timeout and settings.time is None:
        raise UserError(f"--wait {settings.wait} is a duration, so it needs --time")
    return settings


def _describe_model_mismatch(stored: StreamClassifier[Any], requested: Any) -> str | None:
    """Format `stored` with the parameters that differ from `requested`, or return None if equal."""
    name, parameters = type(stored).__name__, requested._get_params()
    if type(stored) is not type(requested):
        return name
    differences = [f"{k}={v!r}" for k, v in stored._get_params().items() if v != parameters[k]]
    return f"{name}({', '.join(differences)})" if differences else None


def _build_state_model(spec: str) -> StreamClassifier[Any]:
    return build_native_model(spec, "a state holds data only, so it needs a streamart model")
