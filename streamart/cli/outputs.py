"""The files that `streamart evaluate` writes."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamart import storage
from streamart.cli import UserError
from streamart.cli.backtest import Backtest
from streamart.cli.predictions import PredictionWriter
from streamart.loading import is_state_file

if TYPE_CHECKING:
    from streamart.drift.ranking import Ranking

_TABLE_METHODS = {".md": "to_markdown", ".tex": "to_latex", ".csv": "to_csv"}
_ALLOWED_SUFFIXES = {
    "--report": (".html", ".htm"),
    "--predictions": (".csv", ".parquet"),
    "--table": tuple(_TABLE_METHODS),
}


@dataclasses.dataclass
class OutputFiles:
    """The paths of the output options, and their writers."""

    report_path: Path | None
    predictions_path: Path | None
    model_path: Path | None
    table_paths: Sequence[Path]
    _prediction_writer: PredictionWriter | None = None
    _saved_model_name: str = ""

    def check_paths(self, sources: Sequence[str], models: Mapping[str, Any], n_runs: int) -> None:
        """Raise `UserError` before the run if a path is invalid or would overwrite data."""
        flag_paths = [("--report", self.report_path), ("--predictions", self.predictions_path)]
        flag_paths += [("--save", self.model_path), *(("--table", p) for p in self.table_paths)]
        file_uses = {_get_file_identity(Path(s)): "a source" for s in sources if os.path.isfile(s)}
        for flag, path in flag_paths:
            if path is None:
                continue
            if (suffixes := _ALLOWED_SUFFIXES.get(flag)) and path.suffix.lower() not in suffixes:
                raise UserError(f"{flag} {path}: the name must end in {' or '.join(suffixes)}")
            if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
                raise UserError(f"{flag} {path}: {path.parent} is not a writable directory")
            if other_use := file_uses.get(identity := _get_file_identity(path)):
                raise UserError(f"{flag} {path}: that file is {other_use}; choose another")
            file_uses[identity] = f"also given to {flag}"
        if self.model_path:
            self._check_model_path(self.model_path, models, n_runs)

    def _check_model_path(self, path: Path, models: Mapping[str, Any], n_runs: int) -> None:
        if n_runs > 1:
            raise UserError(f"--save requires one source and one seed, but there are {n_runs} runs")
        if path.is_file() and is_state_file(path):
            raise UserError(f"--save {path}: that is the state file of a run; choose another")
        self._saved_model_name = next((n for n in models if storage.can_save(models[n])), "")
        if not self._saved_model_name:
            raise UserError("--save requires a streamart model, and no --model is one")

    def record_batch(self, *args: Any) -> None:
        if path := self.predictions_path:
            with _translate_os_error("--predictions", path):
                self._prediction_writer = self._prediction_writer or PredictionWriter(path)
                self._prediction_writer.add_batch(*args)

    def close(self) -> None:
        if self._prediction_writer:
            self._prediction_writer.close()

    def write_files(self, backtest: Backtest, ranking: Ranking | None) -> None:
        if self._prediction_writer:
            with _report_write("--predictions", self._prediction_writer.path):
                self._prediction_writer.write_file()
        for path in self.table_paths if ranking else ():
            with _report_write("--table", path):
                text = getattr(ranking, _TABLE_METHODS[path.suffix.lower()])()
                path.write_text(text, "utf-8", errors="replace")
        if self.report_path:
            from streamart.cli.report import render_report

            with _report_write("--report", self.report_path):
                html = render_report(backtest, ranking)
                self.report_path.write_text(html, "utf-8", errors="replace")
        if self.model_path:  # Last, because it trains the model on the queued labels.
            self._write_model(self.model_path, backtest)

    def _write_model(self, path: Path, backtest: Backtest) -> None:
        name, [run] = self._saved_model_name, backtest.diagnostics.values()
        if any(result.error for result in backtest.results if result.model == name):
            click.echo(f"{name} failed, so {path} was not written.", err=True)
            return
        evaluated = run.experiment.evaluated_models[name]
        for labels in run.experiment.schedule.label_queue.drain_labels():
            evaluated.learn_remaining_labels(labels)
        # While some rows are pending, the labeled ones are a biased sample and stay queued.
        if evaluated.delay_wrapper is not None and not evaluated.delay_wrapper.n_waiting:
            evaluated.delay_wrapper.flush()
        with _translate_os_error("--save", path):
            # The wrapper cannot be saved if its timeout uses a time feature that the model lacks.
            can_save_wrapper = storage.can_save(evaluated.model)
            storage.save(evaluated.model if can_save_wrapper else evaluated.trained_model, path)
        click.echo(f"Saved {name} in {path}", err=True)


def _get_file_identity(path: Path) -> object:
    """Return a value that is equal for all paths to the same file."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()


@contextlib.contextmanager
def _translate_os_error(flag: str, path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{flag} {path}: {error.strerror or error}") from None


@contextlib.contextmanager
def _report_write(flag: str, path: Path) -> Iterator[None]:
    with _translate_os_error(flag, path):
        yield
    click.echo(f"Wrote {path}", err=True)
