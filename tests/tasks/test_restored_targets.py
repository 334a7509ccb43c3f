"""Class indexes are saved as floats, and kernels index with them unchecked."""

import numpy as np
import pytest

from streamart import FuzzyARTMAP, LateLabels

parametrize_invalid_index = pytest.mark.parametrize("index", [-1.0, 2.0, np.inf])


def build_model_with_queued_row():
    model = LateLabels(FuzzyARTMAP(), wait=10)
    model.learn_one({"x": 0.0}, "a")
    model.learn_one({"x": 1.0}, "b")
    for id in (1, 2):
        model.predict_one({"x": id / 3}, id=id)
    model.label(2, "b")
    return model


def snapshot_with_filled_field(model, path, value):
    snapshot = model.snapshot()
    snapshot.state = dict(snapshot.state)
    snapshot.state[path] = np.full_like(snapshot.state[path], value)
    return snapshot


@parametrize_invalid_index
@pytest.mark.parametrize(
    "path", ["pending_rows.targets", "pending_rows.prediction_cache.predictions"]
)
def test_invalid_class_of_a_pending_row_is_rejected(path, index):
    model = build_model_with_queued_row()
    LateLabels.from_snapshot(snapshot_with_filled_field(model, path, 1.0))
    with pytest.raises(ValueError, match="saved class index"):
        LateLabels.from_snapshot(snapshot_with_filled_field(model, path, index))


@parametrize_invalid_index
def test_invalid_class_of_a_sampled_row_is_rejected(index):
    model = build_model_with_queued_row().model
    with pytest.raises(ValueError, match="saved class index"):
        model.clone().restore(snapshot_with_filled_field(model, "row_sample.targets", index))


def test_strata_that_do_not_cover_the_class_capacity_are_rejected():
    """Otherwise, the next new class would be counted beyond the end of the arrays by stratum."""
    model = build_model_with_queued_row().model
    model.components.compiled_model.resize(strata=len(model.classes))
    with pytest.raises(ValueError, match="2 strata for a capacity of 8 classes"):
        model.clone(include_attributes=True)
