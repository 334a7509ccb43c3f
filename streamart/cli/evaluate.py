"""`streamart evaluate`: compare models on streams, and report their metrics and resource use."""

import contextlib
import dataclasses
import functools
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamart.cli import EXIT_INTERRUPTED, UserError
from streamart.cli.file_options import FileOptions, add_file_options, build_option
from streamart.cli.sources import StreamSource, open_source
from streamart.core.durations import parse_rows_or_duration
from streamart.drift.evaluation.config import ConfigError, EvaluationConfig

if TYPE_CHECKING:
    from streamart.drift.evaluation.result import Result
    from streamart.drift.ranking import Ranking

DEFAULT_SOURCE = "ImageSegments"
DEFAULT_MODELS = ("StreamARTMAP",)
DEMO_MODELS = (
    "StreamARTMAP",
    "ExplicitImplicitARTMAP",
    "FuzzyARTMAP",
    "ALSLMAP",
    "forest.ARFClassifier",
)
"""The models for DEFAULT_SOURCE, which is short enough for river's slow forest."""

EXAMPLES = """\b
Examples:
  streamart evaluate
  streamart evaluate sales.csv --target churn --drop id --report report.html
  streamart evaluate payments.csv -t fraud --time paid_at --delay 48h \\
      -m StreamARTMAP -m "Retrained(lightgbm.LGBMClassifier(), every=1000)"
  streamart evaluate abrupt gradual recurring -m StreamARTMAP -m FuzzyARTMAP \\
      -m "forest.ARFClassifier(n_models=5)" --seeds 3 --table table.tex
"""

_output_option = functools.partial(
    build_option, type=click.Path(dir_okay=False, writable=True, path_type=Path)
)


def _int_option(names: str, help: str, low: int = 1, **kwargs: Any) -> Callable[[Any], Any]:
    return build_option(names, "N", help, **{"type": click.IntRange(min=low), **kwargs})


@click.command("evaluate", epilog=EXAMPLES, short_help="Compare classifiers on streams.")
@click.argument("sources", metavar="[SOURCE]...", nargs=-1)
@build_option(
    "--model -m specs",
    "NAME",
    "A streamart or river classifier, or Retrained(...), with optional parameters. "
    "The default is StreamARTMAP.",
    multiple=True,
)
@add_file_options
@_int_option("--rows max_rows", "Evaluate only the first N rows.")
@build_option("--time", "COLUMN", "The event time of each row, as a timestamp or in seconds.")
@build_option(
    "--delay",
    "N|48h",
    "The label delay: a number of rows as in river, or a duration with --time.",
    type=parse_rows_or_duration,
    default="0",
)
@build_option("--label-time", "COLUMN", "The arrival time of each label, instead of --delay.")
@build_option(
    "--wait",
    "N|30d",
    "The label timeout: a number of rows, or a duration with --time.",
    type=parse_rows_or_duration,
)
@build_option("--otherwise", "LABEL", "The default label of a row that is unlabeled after --wait.")
@build_option(
    "--label-fraction",
    "FRACTION",
    "The fraction of labels used for training. All labels are scored.",
    type=click.FloatRange(0, 1, min_open=True),
    default=1.0,
)
@_int_option(
    "--warm-up",
    "Exclude the first N rows from scoring. By default, those before a delayed label can arrive.",
    low=0,
)
@build_option("--positive", "LABEL", "The positive class. By default, the rarer of two classes.")
@build_option(
    "--drift-at drift_rows",
    "ROW",
    "The row of a known drift, to plot it and measure the recovery.",
    type=click.IntRange(min=1),
    multiple=True,
)
@_int_option("--window", "The number of rows per plotted point.")
@_int_option(
    "--seed first_seed",
    "The random seed for scenarios, shuffling, label sampling and unseeded models.",
    type=click.IntRange(0, 2**31),
    default=0,
)
@_int_option("--seeds n_seeds", "Run with N consecutive seeds from --seed.", default=1)
@_int_option("--shuffle", "Shuffle the rows within blocks of N.", low=2)
@build_option("--rank-by", "METRIC", "The metric to rank the models by, as named in --json.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object per model and run.")
@_output_option("--report report_path", "FILE.html", "Write a report with tables and plots.")
@_output_option(
    "--predictions predictions_path",
    "FILE",
    "Write all predictions and probabilities, as CSV or Parquet.",
)
@_output_option("--save model_path", "PATH", "Save the trained model, for run --start-from.")
@_output_option(
    "--table table_paths", "FILE", "Write the ranking table, as .md, .tex or .csv.", multiple=True
)
def command(
    sources: tuple[str, ...],
    specs: tuple[str, ...],
    file_options: FileOptions,
    max_rows: int | None,
    drift_rows: tuple[int, ...],
    first_seed: int,
    n_seeds: int,
    rank_by: str | None,
    as_json: bool,
    report_path: Path | None,
    predictions_path: Path | None,
    model_path: Path | None,
    table_paths: tuple[Path, ...],
    **config_options: Any,
) -> None:
    """Compare classifiers and two baselines on streams, predicting each row before learning it.

    SOURCE is a CSV, Excel, JSON, Parquet or ARFF file; a scenario such as abrupt, gradual,
    incremental or recurring; or a river dataset such as Phishing or synth.SEA. Without SOURCE,
    several models run on river's ImageSegments. Ctrl-C prints partial results.
    """
    from streamart.cli.backtest import Backtest
    from streamart.cli.models import build_model
    from streamart.cli.outputs import OutputFiles
    from streamart.cli.precompile import precompile_entry_points
    from streamart.drift.evaluation.result import BUILTIN_METRICS, make_names_unique

    if rank_by not in (None, *BUILTIN_METRICS):
        raise UserError(f"--rank-by {rank_by}: choose one of {', '.join(BUILTIN_METRICS)}")
    specs = specs or (DEFAULT_MODELS if sources else DEMO_MODELS)
    sources = sources or (DEFAULT_SOURCE,)
    models = dict(zip(make_names_unique(specs), map(build_model, specs), strict=True))
    outputs = OutputFiles(report_path, predictions_path, model_path, table_paths)
    outputs.check_paths(sources, models, n_runs=len(sources) * n_seeds)
    config = _build_config(config_options, file_options)
    try:
        backtest = Backtest(models, config, drift_rows, collects_diagnostics=bool(report_path))
        open_for_seed = functools.partial(_open_sources, sources, file_options, max_rows, config)
        sources_by_seed = {s: open_for_seed(s) for s in range(first_seed, first_seed + n_seeds)}
        entry_points = backtest.list_entry_points(sources_by_seed[first_seed], bool(model_path))
        precompile_entry_points(entry_points)
        with contextlib.closing(outputs):
            with contextlib.redirect_stdout(sys.stderr):  # A model's prints would corrupt JSON.
                backtest.run_experiments(sources_by_seed, outputs.record_batch)
            if backtest.all_failed:
                raise UserError("\n".join(backtest.failures))
            ranking = backtest.compute_ranking(rank_by) if sources[1:] or table_paths else None
            printed_ranking = ranking if sources[1:] else None
            _print_results(backtest.results, printed_ranking, as_json, backtest.interrupted)
            for warning in backtest.warnings:
                click.echo(warning, err=True)
            outputs.write_files(backtest, ranking)
    except ValueError as error:
        raise UserError(str(error)) from None
    sys.exit(EXIT_INTERRUPTED if backtest.interrupted else 1 if backtest.failures else 0)


def _build_config(config_options: dict[str, Any], file_options: FileOptions) -> EvaluationConfig:
    """Return the configuration. --otherwise is parsed like a cell of the file's target column."""
    from streamart.files.labels import LabelParser

    text = config_options["otherwise"]
    is_verbatim = text == "NA" or file_options.target in file_options.nominal
    parser = LabelParser("", infers_types=True, is_verbatim=is_verbatim, missing_tokens=())
    try:
        default_label = parser.parse_cells([text], [0])[0]
        return EvaluationConfig(**config_options | {"otherwise": default_label})
    except ConfigError as error:
        options = (f"--{name.replace('_', '-')}" for name in error.parameters)
        raise UserError(error.template.format(*options)) from None
    except ValueError as error:
        raise UserError(str(error)) from None


def _open_sources(
    specs: Sequence[str],
    file_options: FileOptions,
    max_rows: int | None,
    config: EvaluationConfig,
    seed: int,
) -> list[StreamSource]:
    """Open the sources for `seed`. If any is a file, `file_options` applies only to files."""
    from streamart.drift.evaluation.result import make_names_unique

    has_file = any(map(os.path.isfile, specs))
    sources = []
    for spec in specs:
        options = FileOptions() if has_file and not os.path.isfile(spec) else file_options
        sources.append(open_source(spec, options, max_rows, seed, config))
    names = make_names_unique(source.name for source in sources)
    return [dataclasses.replace(s, name=name) for s, name in zip(sources, names, strict=True)]


def _print_results(
    results: Sequence[Result], ranking: Ranking | None, as_json: bool, interrupted: bool
) -> None:
    if as_json:
        for result in results:
            extra_fields = {"drifts": result.drift_records(), "interrupted": interrupted}
            click.echo(json.dumps(result.record() | extra_fields, default=str))
        return
    from rich.console import Console

    from streamart.drift.evaluation.aggregation import group_by_stream
    from streamart.drift.reporting.formats import print_table
    from streamart.drift.reporting.summaries import summarize_ranking, summarize_stream
    from streamart.drift.reporting.tables import iter_result_tables

    with contextlib.suppress(AttributeError):  # Only a TextIOWrapper has `reconfigure`.
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    console = Console(width=None if sys.stdout.isatty() else 200)
    for table in [*iter_result_tables(results), *(ranking.tables() if ranking else ())]:
        print_table(table, console)
    if ranking or len(group_by_stream(results)) == 1:
        summary = summarize_ranking(ranking) if ranking else summarize_stream(results)
        console.print(summary, markup=False, highlight=False, emoji=False, soft_wrap=True)
