"""Runs with `--key`, which have a model per key."""

import gc
import json
import random
import sqlite3
import weakref
from contextlib import closing

import pytest
from click.testing import CliRunner

import streamart
from streamart.cli import cli
from streamart.runtime import Run, journal
from tests.contract.streams import get_learned_state, make_blobs, train_model
from tests.runtime.helpers import (
    KEYED_SETTINGS,
    KEYS,
    collect_responses,
    create_processor,
    encode_events,
    generate_keyed_events,
    get_estimator,
    snapshot_processor,
    snapshot_saved_state,
)


@pytest.fixture
def run(tmp_path):
    with Run(tmp_path / "state") as run:
        yield run


def send_one_row_per_key(run, keys):
    run.process_events(encode_events({"unit": key, "a": 1, "y": 0} for key in keys))


def test_each_key_equals_a_separate_run_despite_evictions(run):
    model, label_timeout = KEYED_SETTINGS["model"], KEYED_SETTINGS["wait"]
    references = {key: create_processor(model, wait=label_timeout) for key in KEYS}
    lines = generate_keyed_events(500)
    run.start(create_processor(**KEYED_SETTINGS))
    responses = map(json.loads, run.process_events(lines))
    for event, response in zip(map(json.loads, lines), responses, strict=True):
        key = event.pop("unit")
        [expected] = collect_responses(references[key], [event])
        assert response.keys() == expected.keys() | {"key"}
        assert response["key"] == key
        assert response.get("probabilities") == expected.get("probabilities")
    cache = run.processor.model_cache
    assert len(cache) < len(KEYS) == cache.totals.keys
    assert cache.n_bytes <= cache.max_bytes
    n_queued_labels = sum(reference.model_cache.totals.held for reference in references.values())
    assert cache.totals.held == n_queued_labels > 0
    for key, reference in references.items():
        expected = get_learned_state(get_estimator(reference))
        assert get_learned_state(streamart.load(run.path, key)) == expected


def test_reader_recovers_every_event_whichever_models_are_saved(run, monkeypatch):
    monkeypatch.setattr(journal, "MAX_RETAINED_EVENTS", 150)
    lines, rng = generate_keyed_events(500), random.Random(0)
    reference = create_processor(**KEYED_SETTINGS)
    run.start(create_processor(**KEYED_SETTINGS))
    while block := lines[reference.counts.seq :][: rng.randrange(1, 120)]:
        run.process_events(block)
        run.compact_journal()
        collect_responses(reference, block)
        seen_keys = [key for key in KEYS if reference.model_cache.find_model(key)]
        assert snapshot_saved_state(run.path, seen_keys) == snapshot_processor(reference, seen_keys)
        expected_ranking = reference.model_cache.get_highest_error_keys(3)
        assert run.processor.model_cache.get_highest_error_keys(3) == expected_ranking
    assert len(expected_ranking) == 3


def test_checkpoint_writes_only_dirty_models(run):
    run.start(create_processor(key="unit"))
    send_one_row_per_key(run, KEYS)
    run.write_checkpoint()
    with closing(sqlite3.connect(run.path, isolation_level=None)) as db:
        db.execute("UPDATE models SET labels = -1")
        send_one_row_per_key(run, [KEYS[3]])
        run.write_checkpoint()
        assert db.execute("SELECT key FROM models WHERE labels >= 0").fetchall() == [(KEYS[3],)]


def test_new_key_starts_from_the_template_model_before_and_after_a_restart(tmp_path):
    (x, _), *rows = make_blobs(50)
    model = train_model(streamart.FuzzyARTMAP(), rows)
    for key in ("first", "second"):
        with Run(tmp_path / "state") as run:
            run.start(run.recovered_processor or create_processor(model, key="unit"))
            [payload] = run.process_events(encode_events([x | {"unit": key, "y": "new"}]))
            assert json.loads(payload)["probabilities"] == model.predict_proba_one(x)


@pytest.mark.parametrize("key", [None, "", True, [1], "a\nb", "x" * 300, "\ud800"])
def test_invalid_key_is_rejected(key):
    processor = create_processor(key="unit")
    [response] = collect_responses(processor, [{"unit": key, "a": 1, "y": 1}])
    assert "key" in response["error"]
    assert processor.model_cache.totals.keys == 0


def test_inspect_and_load_accept_a_key(run):
    run.start(create_processor(key="unit"))
    events = [{"unit": 7, "a": 1, "y": "x"}, {"unit": "7", "a": 2, "y": "z"}, {"unit": 8, "y": 1}]
    run.process_events(encode_events(events))
    assert streamart.load(run.path, key=7.0).classes == ["x", "z"]
    with pytest.raises(KeyError, match="no model for the key 8"):
        streamart.load(run.path, 8)
    with pytest.raises(ValueError, match="a model for each 'unit'; give a key"):
        streamart.load(run.path)

    def invoke_inspect(*options):
        return CliRunner().invoke(cli, ["inspect", str(run.path), "--json", *options])

    assert json.loads(invoke_inspect().stdout)["keys"] == 1
    assert json.loads(invoke_inspect("--key", "7").stdout)["rows_learned"] == 2
    assert "no model for the key '8'" in invoke_inspect("--key", "8").stderr


def test_evicted_model_is_freed_without_garbage_collection(run):
    run.start(create_processor(**KEYED_SETTINGS))
    send_one_row_per_key(run, ["idle"])
    idle_model = weakref.ref(get_estimator(run.processor, "idle"))
    gc.disable()
    try:
        send_one_row_per_key(run, KEYS)
        assert idle_model() is None
    finally:
        gc.enable()
