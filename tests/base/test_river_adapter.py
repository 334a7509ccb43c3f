"""Wrappers return the same prediction as the wrapped model's `predict_one`."""

from streamart import AskForLabels, FuzzyARTMAP
from streamart.base.river_adapter import RiverAdapter
from tests.contract.streams import make_blobs, train_model

ROWS = make_blobs(200, noise=2)


class ConstantClassifier(FuzzyARTMAP):
    def predict_one(self, x):
        return "constant"


def test_overridden_predict_one_is_used():
    model, x = train_model(ConstantClassifier(), ROWS), ROWS[0][0]
    assert RiverAdapter(model).predict_with_proba(x) == ("constant", model.predict_proba_one(x))
    assert AskForLabels(model).query_one(x)[0] == "constant"


def test_costs_set_after_wrapping_are_applied():
    model = train_model(FuzzyARTMAP(), ROWS)
    wrapper = AskForLabels(model)
    original = [model.predict_one(x) for x, _ in ROWS]
    model.mutate({"costs": {"c1": 1e9}})
    expected = [model.predict_one(x) for x, _ in ROWS]
    assert [wrapper.query_one(x)[0] for x, _ in ROWS] == expected != original
