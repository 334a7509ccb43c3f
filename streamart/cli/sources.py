"""The SOURCE arguments of `streamart evaluate`: files, scenarios and river datasets."""

import contextlib
import dataclasses
import os
import shlex
import sys
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from streamart.cli import UserError
from streamart.cli.expressions import evaluate_expression, find_public_class, format_suggestion
from streamart.cli.file_options import FileOptions
from streamart.drift.evaluation.config import EvaluationConfig
from streamart.files import TableFile
from streamart.files.errors import format_names

DEFAULT_SYNTHETIC_ROWS = 20_000


@dataclasses.dataclass
class StreamSource:
    """A named stream with its known drifts. `max_rows` is None to read all of it."""

    name: str
    stream: Iterable[Any]
    max_rows: int | None
    drifts: tuple[Any, ...] = ()

    def compute_progress(self, n_rows: int) -> float:
        lengths = filter(None, [self.max_rows, getattr(self.stream, "n_samples", None)])
        return max([getattr(self.stream, "share_read", 0.0), *(n_rows / n for n in lengths)])

    def get_column_types(self) -> dict[str, str]:
        features = self.stream.features if isinstance(self.stream, TableFile) else {}
        return {name: feature.type_name for name, feature in features.items()}

    def get_warnings(self) -> list[str]:
        return self.stream.notes if isinstance(self.stream, TableFile) else []


class _CliTableFile(TableFile):
    """A file whose error messages suggest command-line flags instead of Python arguments."""

    def spell_option(self, option: str, value: Any = None) -> str:
        if value is None or isinstance(value, bool):
            return f"--no-{option}" if value is False else f"--{option}"
        return f"--{option} {shlex.quote(value[0] if isinstance(value, list) else value)}"


def open_source(
    spec: str, options: FileOptions, max_rows: int | None, seed: int, config: EvaluationConfig
) -> StreamSource:
    """Open the file `spec` if it exists, and otherwise the scenario or river dataset `spec`."""
    time_columns: dict[str, Any] = {"time": config.time, "label_time": config.label_time}
    if os.path.exists(spec) and not os.path.isdir(spec):
        file = _CliTableFile(spec, **dataclasses.asdict(options), **time_columns)
        return StreamSource(file.name, file, max_rows)

    # river's datasets are slow to import.
    from streamart.drift.datasets.seeding import build_seeded_stream
    from streamart.drift.datasets.transforms import is_infinite_stream

    n_synthetic_rows = max_rows or DEFAULT_SYNTHETIC_ROWS
    stream: Any = build_seeded_stream(_build_dataset(spec, n_synthetic_rows, seed), seed)
    if options.target or options.nominal:
        raise UserError(f"--target and --nominal are for files, and {spec} is not one")
    if any(time_columns.values()):
        raise UserError(f"--time and --label-time are for files, and {spec} is not one")
    if is_infinite_stream(stream):
        max_rows = n_synthetic_rows
    drifts = getattr(stream, "drifts", ())
    if not getattr(stream, "is_downloaded", True):
        try:
            with contextlib.redirect_stdout(sys.stderr):  # Standard output may be JSON.
                stream.download(verbose=True)
        except OSError as error:
            raise UserError(f"river could not download {spec}: {error}") from None
    if options.drop:
        stream = _drop_features(options.drop, stream, spec)
    return StreamSource(spec, stream, max_rows, drifts)


def _build_dataset(spec: str, n_rows: int, seed: int) -> Any:
    from river import datasets

    from streamart.drift.datasets.scenarios import SCENARIOS, scenario

    if (name := spec.lower().replace("_", "-")) in SCENARIOS:
        return scenario(name, seed, n_rows)
    river_names = [*datasets.__all__, *(f"synth.{name}" for name in datasets.synth.__all__)]
    names_by_lowercase = {name.lower(): name for name in river_names}

    def find_class(name: str) -> type | None:
        name = name.removeprefix("river.").removeprefix("datasets.")
        name = names_by_lowercase.get(name.lower(), name)
        return find_public_class(name, datasets.base.Dataset, "river.datasets")

    def resolve_class(name: str) -> type:
        if (cls := find_class(name)) is None:
            raise ValueError(f"{name} is not a river dataset")
        return cls

    class_name = spec.partition("(")[0].strip()
    if "/" in class_name or find_class(class_name) is None:
        if os.path.isdir(spec):
            raise UserError(f"{spec} is a directory; pass a file")
        suggestion = format_suggestion(spec, [*SCENARIOS, *river_names])
        raise UserError(
            f"there is no file, scenario or river dataset named {spec}.{suggestion} "
            f"The scenarios are {', '.join(SCENARIOS)}."
        )
    try:
        dataset = evaluate_expression(spec, resolve_class)
    except Exception as error:  # A constructor can raise any type for an invalid parameter.
        raise UserError(f"{spec}: {error}") from None
    if dataset.task not in (datasets.base.BINARY_CLF, datasets.base.MULTI_CLF):
        raise UserError(f"{spec} is for {dataset.task.lower()}, not single-label classification")
    return dataset


def _drop_features(dropped_names: Collection[str], stream: Any, spec: str) -> Iterator[Any]:
    names = [str(name) for name in next(iter(stream))[0]]
    if unknown_names := [name for name in dropped_names if name not in names]:
        unknown, available = format_names(unknown_names), format_names(names)
        raise UserError(f"{spec} has no feature {unknown}. It has {available}.")
    return (({k: v for k, v in x.items() if str(k) not in dropped_names}, y) for x, y in stream)
