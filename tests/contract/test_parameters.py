"""A parameter change is either rejected, or applied to the model and its saved copies."""

import pytest

from streamart import FuzzyARTMAP, storage
from tests.contract.streams import collect_probabilities, get_learned_state, make_blobs, train_model


def test_parameter_assignment_is_rejected(model_class):
    model = model_class()
    for name, value in model._get_params().items():
        with pytest.raises(AttributeError, match=f"{name} cannot be assigned.*mutate"):
            setattr(model, name, value)


def test_mutate_applies_to_the_model_and_its_saved_copy():
    rows = make_blobs(600, noise=1.5)
    model, unchanged = (train_model(FuzzyARTMAP(), rows[:300]) for _ in range(2))
    model.mutate({"vigilance": 0.95})
    assert get_learned_state(model) == get_learned_state(unchanged)
    loaded = storage.loads(storage.dumps(model))
    assert (
        collect_probabilities(model, rows[300:])
        == collect_probabilities(loaded, rows[300:])
        != collect_probabilities(unchanged, rows[300:])
    )
    assert loaded.vigilance == 0.95


@pytest.mark.parametrize(
    ("change", "message"), [({"bounds": (0, 1)}, "bounds is not"), ({"vigilance": 2}, "vigilance")]
)
def test_immutable_parameter_or_invalid_value_is_rejected(change, message):
    model = FuzzyARTMAP()
    with pytest.raises(ValueError, match=message):
        model.mutate(change)
    assert model._get_params() == FuzzyARTMAP()._get_params()
