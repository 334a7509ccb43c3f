"""The novelty score: its calibration, its sensitivity and its lack of side effects."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import streamart
from streamart import FuzzyARTMAP, LateLabels, StreamARTMAP, SVFuzzyClassifier
from streamart.storage import dumps, loads
from tests.storage.samples import MODEL_NAMES

CENTERS = np.array([[0, 0, 0], [5, 0, 0], [0, 5, 0], [5, 5, 6]])
SCALES = np.array([1e-3, 1, 1e5])


def build_frame(labels, seed):
    values = CENTERS[labels] + np.random.default_rng(seed).normal(size=(len(labels), 3))
    return pd.DataFrame(values * SCALES, columns=list("abc")).assign(valve=0.0)


def train_on_frame(model, n_rows=5000):
    labels = np.random.default_rng(0).integers(3, size=n_rows)
    model.learn_many(build_frame(labels, 0), labels)
    return model


@pytest.mark.parametrize("name", [name for name in MODEL_NAMES if name != "SVFuzzyClassifier"])
def test_threshold_flags_one_percent_of_normal_rows_and_most_of_a_new_class(name):
    model = train_on_frame(getattr(streamart, name)())
    saved, normal_novelties = dumps(model), model.novelty_many(build_frame(np.arange(6000) % 3, 1))
    assert 0.002 < (normal_novelties >= 0.99).mean() < 0.02
    assert normal_novelties.mean() == pytest.approx(0.5, abs=0.08)
    new_class_rows = build_frame(np.full(300, 3), 2)
    assert (model.novelty_many(new_class_rows) >= 0.99).mean() > 0.8
    assert dumps(model) == saved
    assert loads(saved).novelty_many(new_class_rows).equals(model.novelty_many(new_class_rows))


def test_novelty_is_the_fraction_of_smaller_recent_distances():
    model, distances = FuzzyARTMAP(), []
    labels = np.arange(5500) % 3
    for x, y in zip(build_frame(labels, 0).to_dict("records"), labels, strict=True):
        novelty = model.novelty_one(x)
        if model.n_nodes:
            distance = np.float32(model._compiled_model.compute_novelty_distance())
            n = len(distances)
            recent = distances[n - min(max(n // 5, min((n + 1) // 2, 300)), 1024) :]
            assert novelty == (np.mean(np.less(recent, distance)) if recent else 0)
            distances.append(distance)
        model.learn_one(x, y)


def test_delayed_labels_do_not_inflate_novelty_on_a_random_walk():
    walk = np.random.default_rng(0).normal(size=(4000, 6)).cumsum(axis=0)
    rows, wrapper, is_flagged = [dict(enumerate(x)) for x in walk], LateLabels(StreamARTMAP()), []
    for i, x in enumerate(rows):
        wrapper.predict_one(x)
        is_flagged.append(wrapper.novelty_one(x) >= 0.99)
        if i >= 50:
            wrapper.learn_one(rows[i - 50], i % 2)
    assert np.mean(is_flagged[1000:]) < 0.12


def test_changed_constant_is_novel():
    model, x = train_on_frame(StreamARTMAP(), 500), {"a": 0, "b": 0, "c": 0, "valve": 0}
    assert model.novelty_one(x) < 0.9
    assert model.novelty_one(x | {"valve": 1}) == 1


def test_frames_match_single_rows():
    model = train_on_frame(FuzzyARTMAP(), 300)
    X = build_frame(np.arange(40) % 4, 3).set_axis(range(5, 45))
    expected = [model.novelty_one(x) for x in X.to_dict("records")]
    assert model.novelty_many(X).to_dict() == dict(zip(X.index, expected, strict=True))
    assert model.novelty_many(pl.DataFrame(X.to_dict("list"))).to_list() == expected


def test_untrained_model_returns_one_and_svfuzzy_has_no_novelty():
    assert FuzzyARTMAP().novelty_one({"a": 1}) == 1
    assert not hasattr(SVFuzzyClassifier(), "novelty_one")
    assert not hasattr(LateLabels(SVFuzzyClassifier()), "novelty_one")
