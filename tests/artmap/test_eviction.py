"""Eviction, drift detection and node removal match the reference models after every row."""

import numpy as np
import pytest

from streamart import ALSLMAP, ExplicitImplicitARTMAP, FuzzyARTMAP, HypersphereARTMAP
from tests.artmap import reference_eviction
from tests.artmap.test_published import assert_matches_reference, generate_label_flip_circle
from tests.contract.streams import edit_rows, make_blobs, train_model

REFERENCE_CLASSES = {
    FuzzyARTMAP: reference_eviction.FCSR,
    ExplicitImplicitARTMAP: reference_eviction.ExplicitImplicit,
}
FAST_MAP_FIELD = {"single_class_only": False, "map_learning_rate": 1}


def test_eviction_matches_reference():
    rng = np.random.default_rng(0)
    X, y = rng.random((500, 2)), rng.choice(3, 500, p=[0.6, 0.35, 0.05])
    X[200:300], y[200:300] = X[0], np.repeat([0, 1, 2, 0], 25)  # one point, relabeled
    model = FuzzyARTMAP.as_published(**FAST_MAP_FIELD, max_nodes=40, max_misses=2, patience=3)
    counts = assert_matches_reference(model, X, y, REFERENCE_CLASSES).event_counts
    assert counts.keys() == {"evicted", "consecutive errors", "repeated errors"}


def test_drift_detection_matches_reference():
    model = FuzzyARTMAP.as_published(**FAST_MAP_FIELD, vigilance=0.8, alarm=True)
    X, y = generate_label_flip_circle(np.random.default_rng(0))
    counts = assert_matches_reference(model, X, y, REFERENCE_CLASSES).event_counts
    assert model.n_alarms == counts["drift"] > 0
    assert model.n_let_go == counts["contradicted"] > 0


def test_generation_and_removal_by_error_rate_match_reference():
    params = {"alarm": True, "reach": 2.5, "max_idle": 3, "force_margin": 0.3, "burst_window": 1}
    model = ExplicitImplicitARTMAP.as_published(**FAST_MAP_FIELD, **params, partial_window=True)
    X, y = generate_label_flip_circle(np.random.default_rng(0))
    oracle = assert_matches_reference(model, X, y, REFERENCE_CLASSES)
    counts = oracle.event_counts
    assert model.n_generated == oracle.n_generated > counts["generated within margin"] > 0
    assert model.n_let_go == counts["contradicted"] + counts["idle"]
    assert min(counts["contradicted"], counts["idle"]) > 0


@pytest.mark.parametrize(
    "model_class", [FuzzyARTMAP, ALSLMAP, ExplicitImplicitARTMAP, HypersphereARTMAP]
)
def test_node_removal_preserves_other_nodes(model_class):
    rows = make_blobs(400, noise=2)
    rows = edit_rows(rows, lambda i, x: {f"x{i % 4}": None, "town": f"t{i % 3}"})
    model = train_model(model_class(), rows)
    before = model.nodes()
    model._compiled_model.remove_node(1)
    assert model.nodes() == [before[0], before[-1], *before[2:-1]]
    assert model.clone(include_attributes=True).nodes() == model.nodes()
