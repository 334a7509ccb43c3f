"""`LateLabels`, `AskForLabels`, `LabelBudget`, `FeatureWatch` and `Retrained`."""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
from river import compose, naive_bayes
from sklearn.tree import DecisionTreeClassifier

import streamart
from streamart.insight import FeatureWatch, LabelBudget
from tests.golden import drivers, streams

ROW_COUNT = 1500
TIMEOUT_OPTIONS = {
    "adaptive": {},
    "row-limit": {"max_waiting": 50},
    "row-timeout": {"wait": 70},
    "default-label": {"wait": 40, "otherwise": "ok"},
    "event-time": {"wait": "2d", "otherwise": "ok", "time": "at"},
    "numeric-time": {"wait": 75, "time": "counter"},
}


def create_model(name):
    if name == "river":
        return compose.Select("load", "code") | naive_bayes.GaussianNB()
    return getattr(streamart, name)()


def create_wrapper(model_name, policy):
    return streamart.LateLabels(create_model(model_name), **TIMEOUT_OPTIONS[policy])


def generate_events():
    return streams.delay_labels(streams.generate_mixed_rows(ROW_COUNT, seed=2))


def flush_wrapper(wrapper, policy, counts, events):
    """Check that `counts` show the paths of `policy`, and return the outputs after a flush."""
    pending, queued, expired, defaulted, reorder_delay = np.max(counts, axis=0)
    assert min(pending, queued) > 0
    if policy == "adaptive":
        assert reorder_delay > 0
    else:
        assert (defaulted if "otherwise" in TIMEOUT_OPTIONS[policy] else expired) > 0
    wrapper.flush()
    probabilities = [wrapper.model.predict_proba_one(event.row.x) for event in events[-20:]]
    return {"flushed": (drivers.get_counts(wrapper), wrapper.classes, probabilities)}


def run_labels_by_id(model_name, policy):
    wrapper, events = create_wrapper(model_name, policy), generate_events()
    outputs = drivers.apply_events_by_id(wrapper, events)
    assert any(result.corrected for result in outputs["labels"] if result)
    outputs |= flush_wrapper(wrapper, policy, outputs["counts"], events)
    if policy == "adaptive" and model_name != "river":
        outputs |= drivers.explain_rows(wrapper, [event.row for event in events[::100]])
    return outputs


def run_labels_by_value(model_name, policy):
    wrapper, events = create_wrapper(model_name, policy), generate_events()
    outputs = drivers.apply_events_by_value(wrapper, events)
    return outputs | flush_wrapper(wrapper, policy, outputs["counts"], events)


def run_event_batches(model_name, policy):
    wrapper, events = create_wrapper(model_name, policy), generate_events()
    results, counts = [], []
    for batch in streams.split_batches(events):
        is_label, ids, rows = zip(*batch, strict=True)
        frame = pd.DataFrame([{} if event.is_label else event.row.x for event in batch])
        columns = {name: frame[name].to_numpy() for name in frame}
        labels = [row.y if flag else None for flag, row in zip(is_label, rows, strict=True)]
        results.append(wrapper.run_lines(columns, labels, ids, ~np.array(is_label)))
        counts.append(drivers.get_counts(wrapper))
    return {"results": results, "counts": counts} | flush_wrapper(wrapper, policy, counts, events)


def run_frames(model_name, policy):
    """Predict each frame, then label the previous frame in reverse order, except every 9th row."""
    wrapper, rows = create_wrapper(model_name, policy), streams.generate_mixed_rows(ROW_COUNT)
    probabilities, counts = [], []
    for previous, batch in itertools.pairwise([[], *streams.split_batches(rows, (25, 35))]):
        frame = pd.DataFrame([row.x for row in batch])
        probabilities.append(wrapper.predict_proba_many(frame).to_numpy())
        if labeled := [row for row in reversed(previous) if row.x["counter"] % 9]:
            records, labels, weights = map(list, zip(*labeled, strict=True))
            wrapper.learn_many(pd.DataFrame(records), labels, weights)
        counts.append(drivers.get_counts(wrapper))
    assert wrapper.model.n_learned > ROW_COUNT / 2
    predictions = wrapper.predict_learn_many(frame, [row.y for row in batch]).to_list()
    return {"probabilities": probabilities, "counts": counts, "predictions": predictions}


def run_queries(model_name):
    learner = streamart.AskForLabels(create_model(model_name), budget=0.2, seed=3)
    rows = [row for row in streams.generate_mixed_rows(ROW_COUNT) if row.y is not None]
    return drivers.query_rows(learner, rows)


def run_delayed_queries():
    learner = streamart.AskForLabels(create_wrapper("StreamARTMAP", "row-timeout"), budget=0.3)
    return drivers.query_events(learner, generate_events())


def run_budget():
    return drivers.query_budget(LabelBudget(0.1, seed=4), streams.generate_numeric_rows(ROW_COUNT))


def run_drift_detector():
    rows, detector = streams.generate_mixed_rows(2 * ROW_COUNT), FeatureWatch(["code"])
    frames = [pd.DataFrame([row.x for row in batch]) for batch in streams.split_batches(rows)]
    batch_alarms = [detector.update_many(frame) for frame in frames]
    assert any(batch_alarms)
    return drivers.detect_drift(detector.clone(), rows) | {"batch_alarms": batch_alarms}


def run_retrained():
    estimator = DecisionTreeClassifier(max_depth=4, random_state=0)
    model = streamart.Retrained(estimator, every=100, window=300, nominal_attributes=["code"])
    rows = streams.generate_mixed_rows(600)
    model.expect(row.x for row in rows)
    return drivers.learn_rows(model, rows)


DELAYED_VARIANTS = {
    "id": (run_labels_by_id, ("StreamARTMAP", "FuzzyARTMAP", "river"), TIMEOUT_OPTIONS),
    "value": (run_labels_by_value, ("StreamARTMAP", "river"), ("adaptive", "event-time")),
    "events": (run_event_batches, ("StreamARTMAP", "ALSLMAP"), ("adaptive", "event-time")),
    "frames": (run_frames, ("StreamARTMAP",), ("adaptive", "event-time")),
}
CASES = {
    f"wrappers/LateLabels/{variant}/{model_name}/{policy}": partial(run, model_name, policy)
    for variant, (run, model_names, policies) in DELAYED_VARIANTS.items()
    for model_name, policy in itertools.product(model_names, policies)
} | {
    "wrappers/LateLabels/id/SVFuzzyClassifier/event-time": partial(
        run_labels_by_id, "SVFuzzyClassifier", "event-time"
    ),
    "wrappers/AskForLabels/StreamARTMAP": partial(run_queries, "StreamARTMAP"),
    "wrappers/AskForLabels/river": partial(run_queries, "river"),
    "wrappers/AskForLabels/LateLabels": run_delayed_queries,
    "wrappers/LabelBudget": run_budget,
    "wrappers/FeatureWatch": run_drift_detector,
    "wrappers/Retrained": run_retrained,
}


@pytest.mark.parametrize("name", CASES)
def test_wrapper_outputs_are_unchanged(check_case, name):
    check_case(name, CASES[name])
