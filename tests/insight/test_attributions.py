"""Attributions and importances: their values, feature names and lack of side effects."""

import datetime
import math
import random
from pathlib import Path

import numpy as np
import pytest

import streamart
from streamart import FuzzyARTMAP, LateLabels, StreamARTMAP
from streamart.explain.attributions import compute_baseline_values
from streamart.explain.perturbations import RowPerturbations
from streamart.storage import dumps, loads
from tests.contract.streams import train_model
from tests.storage.samples import MODEL_NAMES, generate_mixed_rows

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "storage" / "fixtures" / "v1"
START_TIME = datetime.datetime(2024, 1, 1)


def generate_fault_rows(n_rows, seed=0):
    """Yield rows labeled "fault" if heat > 70 or mode is "test". Other features are irrelevant."""
    rng = random.Random(seed)
    for i in range(n_rows):
        x = {"heat": rng.uniform(20, 90), "mode": rng.choice([*["run", "idle"] * 4, "test"])}
        x |= {"flow": rng.gauss(0, 1), "site": rng.choice("abc"), "serial": i + n_rows * seed}
        yield x, "fault" if x["heat"] > 70 or x["mode"] == "test" else "fine"


def generate_message_rows(n_rows):
    rng, words = random.Random(0), [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    for i in range(n_rows):
        timestamp = START_TIME + datetime.timedelta(hours=0.7 * i)
        label = rng.choice(["spam", "hot", "fine", "fine"])
        label = "night" if timestamp.hour < 5 else label
        body = [*rng.sample(words, 4), *["prize"] * (label == "spam")]
        sensor = {"heat": rng.gauss(9 * (label == "hot"), 1), "flow": rng.random()}
        subject = " ".join(rng.sample(words, 3))
        yield {"at": timestamp, "body": " ".join(body), "subject": subject, "sensor": sensor}, label


def compute_log_odds(p):
    return math.log(p / (1 - p))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_relevant_features_rank_first(name):
    model = train_model(getattr(streamart, name)(), generate_fault_rows(1500))
    saved, is_correct = dumps(model), []
    for x, y in generate_fault_rows(300, seed=1):
        if y == "fault" == model.predict_one(x):
            first_feature = next(iter(attributions := model.explain_one(x)))
            is_correct.append(
                x["heat"] > 70 if first_feature == "heat" else x[first_feature] == "test"
            )
            assert attributions.keys() == x.keys()
            assert list(attributions.values()) == sorted(attributions.values(), reverse=True)
            assert attributions["serial"] == 0
    assert np.mean(is_correct) > 0.85
    importances = model.feature_importances
    max_irrelevant = max(importances["flow"], importances["site"], importances["serial"])
    assert importances["heat"] > importances["mode"] > max_irrelevant
    assert sum(importances.values()) == pytest.approx(1)
    assert dumps(model) == saved
    assert loads(saved).feature_importances == importances
    assert loads(saved).explain_one(x) == model.explain_one(x)


def test_attribution_matches_predictions_on_baseline_values():
    rows = [({"a": x["heat"], "b": x["flow"]}, y) for x, y in generate_fault_rows(600)]
    model, x = train_model(StreamARTMAP(), rows), {"a": 72.0, "b": 0.3}
    for label in ("fault", "fine"):
        log_odds = compute_log_odds(model.predict_proba_one(x)[label])
        baselines = compute_baseline_values(model._compiled_model, 16)
        for name, values in zip("ab", baselines, strict=True):
            mean = np.mean([model.predict_proba_one(x | {name: v})[label] for v in values])
            expected = log_odds - compute_log_odds(mean)
            assert model.explain_one(x, label)[name] == pytest.approx(expected)
    assert np.abs(compute_baseline_values(model._compiled_model, 4)[0] - [29, 46, 64, 81]).max() < 8


def test_timestamps_nested_values_and_text_use_source_feature_names():
    rows = list(generate_message_rows(3200))
    model = train_model(StreamARTMAP(), rows[:3000])
    expected = {"night": "at", "spam": "body", "hot": "sensor.heat"}
    for label, name in expected.items():
        first_features = [next(iter(model.explain_one(x, y))) for x, y in rows[3000:] if y == label]
        assert first_features.count(name) > 0.85 * len(first_features)
    importances = model.feature_importances
    assert importances.keys() == model.explain_one(rows[-1][0]).keys()
    assert set(sorted(importances, key=importances.get)[2:]) == set(expected.values())


def test_rare_class_is_present_in_the_row_sample():
    rng = np.random.default_rng(0)
    columns = {"signal": rng.random(20_000), "noise": rng.random(20_000)}
    model = FuzzyARTMAP()
    model.run_columns(columns, 20_000, streamart.base.LEARN, columns["signal"] > 0.997)
    sample = model._compiled_model.row_sample
    assert sample.targets.sum() > 30
    assert np.average(sample.targets, weights=sample.sample_weights) < 0.006
    assert model.feature_importances["signal"] > 0.8


def test_explained_label_defaults_to_the_prediction_and_must_be_known():
    assert (FuzzyARTMAP().explain_one({"a": 1}), FuzzyARTMAP().feature_importances) == ({}, {})
    model = train_model(FuzzyARTMAP(costs={"fault": 1e9}), generate_fault_rows(200))
    x = {"heat": 60, "mode": "run", "unknown": 3}
    assert model.explain_one(x) == model.explain_one(x, model.predict_one(x))
    assert model.explain_one(x)["unknown"] == 0
    with pytest.raises(ValueError, match="has not learned the label 'other'"):
        model.explain_one(x, "other")
    bounded = train_model(FuzzyARTMAP(bounds={"heat": (0, 99)}), generate_fault_rows(9))
    with pytest.raises(ValueError, match="heat"):
        bounded.explain_one({"heat": 100})


def test_delayed_wrapper_explains_without_storing_the_row():
    wrapper, rows = LateLabels(StreamARTMAP()), list(generate_fault_rows(400))
    for i, (x, _) in enumerate(rows):
        wrapper.predict_one(x)
        if i >= 20:
            wrapper.learn_one(*rows[i - 20])
    saved, x = dumps(wrapper), {"heat": 88, "mode": "run", "flow": 0.0, "site": "a"}
    assert next(iter(wrapper.explain_one(x))) == "heat"
    assert wrapper.novelty_one(x) == wrapper.model.novelty_one(x)
    assert wrapper.feature_importances == wrapper.model.feature_importances
    assert dumps(wrapper) == saved


def test_row_sample_shrinks_for_wide_rows():
    model = train_model(FuzzyARTMAP(), generate_fault_rows(3000))
    wide = {f"f{i}": float(i) for i in range(3000)}
    model.learn_one(wide, "fine")
    assert model._compiled_model.row_sample.rows.size < 60_000
    assert len(train_model(loads(dumps(model)), generate_fault_rows(300)).explain_one(wide)) >= 3000


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_format_1_model_has_attributions_and_gains_importances(name):
    model = streamart.load(FORMAT_1_DIRECTORY / f"{name}.streamart")
    rows = generate_mixed_rows(200, 5)
    assert any(model.explain_one(rows[0][0]).values())
    assert sum(train_model(model, rows).feature_importances.values()) == pytest.approx(1)
    if name != "SVFuzzyClassifier":
        assert min(model.novelty_one(x) for x, _ in rows) < 0.5


def generate_wide_rows(n_rows, n_features):
    """Yield rows whose class depends on three features with distant indexes."""
    rng = np.random.default_rng(0)
    for i in range(n_rows):
        values = rng.random(n_features)
        values[[5, 200, 555]] += 3 * (i % 2)
        yield {f"f{c}": value for c, value in enumerate(values.tolist())}, i % 2


def test_wide_row_needs_fewer_predictions_and_keeps_its_largest_attributions(monkeypatch):
    *rows, (x, y) = generate_wide_rows(151, 2000)
    model, batch_sizes = train_model(StreamARTMAP(), rows), []
    predict_batch = RowPerturbations._predict_batch

    def count_and_predict(self, batch):
        batch_sizes.append(batch.values.shape[1])
        return predict_batch(self, batch)

    monkeypatch.setattr(RowPerturbations, "_predict_batch", count_and_predict)
    grouped, n_grouped_rows = model.explain_one(x, y), sum(batch_sizes)
    monkeypatch.setattr("streamart.explain.attributions.MAX_GROUPS", len(x))
    exact = model.explain_one(x, y)
    assert n_grouped_rows < 0.6 * (sum(batch_sizes) - n_grouped_rows)
    assert grouped.keys() == exact.keys()
    largest = list(exact)[:3]
    assert set(largest) == {"f5", "f200", "f555"}
    assert list(grouped)[:3] == largest
    assert [grouped[name] for name in largest] == pytest.approx([exact[n] for n in largest])
