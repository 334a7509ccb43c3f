"""The attributions, novelty scores, label queries and drift alarms of a run."""

import json
import random
import time

import streamart
from streamart.insight import LabelBudget
from streamart.runtime import Run
from streamart.runtime.progress import ProgressReporter
from tests.contract.streams import make_blobs, train_model
from tests.runtime.forked_cli import run_to_completion
from tests.runtime.helpers import (
    create_processor,
    encode_events,
    parse_json_lines,
    read_run_summary,
)


def test_attributions_and_novelty_are_computed_before_learning(tmp_path):
    rows, reference = make_blobs(120), streamart.StreamARTMAP()
    events = [x | ({"y": y} if i % 3 else {}) for i, (x, y) in enumerate(rows)]
    result = run_to_completion(tmp_path / "state", events, "--reasons", 2, "--novelty")
    responses = parse_json_lines(result.stdout)
    for (x, _), event, response in zip(rows, events, responses, strict=True):
        assert list(response["reasons"].items()) == list(reference.explain_one(x).items())[:2]
        assert response["novelty"] == reference.novelty_one(x)
        reference.learn_one(x, event.get("y"))
    assert len(responses[-1]["reasons"]) == 2


def test_query_budget_is_preserved_across_a_restart(tmp_path):
    rows, budget, is_queried = make_blobs(1300, noise=1.5), LabelBudget(0.1), []
    model = train_model(streamart.StreamARTMAP(), rows[:300])
    for start in (300, 800):
        with Run(tmp_path / "state") as run:
            run.start(run.recovered_processor or create_processor(model, ask=0.1))
            payloads = run.process_events(encode_events(x for x, _ in rows[start : start + 500]))
        is_queried += [json.loads(payload)["ask"] for payload in payloads]
    expected = [budget.ask(model.predict_proba_one(x), model.novelty_one(x)) for x, _ in rows[300:]]
    assert is_queried == expected
    assert 80 <= sum(is_queried) <= 100


def test_drift_and_last_label_age_are_reported_after_labels_stop(tmp_path, monkeypatch):
    rng, log, now = random.Random(0), [], 1_800_000_000.0
    monkeypatch.setattr(time, "time", lambda: now)
    rows = [
        {"heat": rng.gauss(60 + 15 * (i >= 1000), 5), "load": rng.random()} for i in range(1400)
    ]
    with Run(tmp_path / "state") as run:
        run.start(create_processor())
        progress = ProgressReporter(run.processor, log.append, interval_seconds=0)
        run.process_events(encode_events(x | {"y": x["load"] > 0.5} for x in rows[:900]))
        now += 3 * 3600
        run.process_events(encode_events(rows[900:]))
        progress.report_progress()
    summary = read_run_summary(tmp_path / "state")
    drift_seq = summary["last_drift"]["seq"]
    assert 1000 < drift_seq < 1200
    assert log[0] == f"Drift at seq {drift_seq}, in 'heat'"
    assert "1 drift alarms" in log[1]
    assert log[1].endswith("last label 3 h and 500 lines ago")
    assert summary["seconds_since_label"] == 3 * 3600
