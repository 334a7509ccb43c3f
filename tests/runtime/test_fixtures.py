"""States written by earlier releases. A failure here needs a migration, not new fixtures."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

import streamart
from streamart.runtime import Run, open_state
from streamart.runtime.status import describe_state
from tests.runtime.helpers import (
    encode_events,
    read_run_summary,
    snapshot_processor,
    snapshot_saved_state,
)
from tests.storage.samples import generate_mixed_rows
from tests.storage.test_fixtures import (
    assert_summary_matches,
    parametrize_fixture_paths,
    read_expected_results,
)
from tests.storage.write_fixtures import FIXTURE_DIRECTORY

FORMAT_1_FIXTURE = FIXTURE_DIRECTORY / "v1/run.state"
APPROXIMATE_FIELDS = ("nodes", "accuracy", "error_rate", "log_loss", "rare_class")
"""The summary fields that may change, because the current learning rules replay the journal."""


@pytest.fixture
def format_1_path(tmp_path):
    return FORMAT_1_FIXTURE.copy_into(tmp_path)


@parametrize_fixture_paths("*/run*.state")
def test_state_of_a_killed_run_is_recovered_and_resumes(path, tmp_path):
    recorded, state_path = read_expected_results(path), shutil.copy(path, tmp_path)
    expected_summary, expected_responses = recorded["facts"], recorded["replies"]
    with open_state(state_path) as processor:
        summary = describe_state(processor)
    for name in expected_summary.keys() & APPROXIMATE_FIELDS:
        if isinstance(expected := expected_summary.pop(name), int | float):
            assert summary[name] == pytest.approx(expected, rel=0.2)
    assert_summary_matches(summary, expected_summary)

    with Run(state_path) as run:
        run.start(run.recovered_processor)
        payloads = run.process_events([line.encode() for line in recorded["lines"]])
    for response, expected in zip(map(json.loads, payloads), expected_responses, strict=True):
        assert response.keys() == expected.keys()
        assert response.get("probabilities", {}).keys() == expected.get("probabilities", {}).keys()
        assert (response["seq"], response.get("id")) == (expected["seq"], expected.get("id"))
    assert read_run_summary(state_path)["seq"] == expected_responses[-1]["seq"]


def test_format_1_state_keeps_its_sent_predictions_and_continues_to_learn(format_1_path):
    with closing(sqlite3.connect(format_1_path)) as db:
        [record] = db.execute("SELECT record FROM waiting").fetchall()[-1]
    header, line = record[4:].split(b"\n")  # after the checksum
    id, sent_prediction = json.loads(header)
    with Run(format_1_path) as run:
        run.start(run.recovered_processor)
    with Run(format_1_path) as run:
        run.start(run.recovered_processor)
        n_errors = run.processor.metrics.n_errors
        payload, _ = run.process_events(
            encode_events([line, {"id": int(id), "y": sent_prediction}])
        )
        assert json.loads(payload)["prediction"] == sent_prediction
        assert run.processor.metrics.n_errors == n_errors
        rows = generate_mixed_rows(1500, seed=1)
        run.process_events(encode_events(x | {"y": y} for x, y in rows))
        assert run.processor.metrics.error_rate < 0.1
    assert snapshot_saved_state(format_1_path) == snapshot_processor(run.processor)


def test_loading_a_format_1_state_does_not_modify_it(format_1_path):
    assert streamart.load(format_1_path).n_learned == 31
    assert format_1_path.read_bytes() == FORMAT_1_FIXTURE.read_bytes()


def test_format_1_state_in_use_by_an_old_release_is_rejected(format_1_path):
    with closing(sqlite3.connect(format_1_path)) as old_connection:
        old_connection.executescript("PRAGMA journal_mode = WAL; SELECT count(*) FROM journal")
        with pytest.raises(ValueError, match="in use"):
            Run(format_1_path)
