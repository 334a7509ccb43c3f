"""The fuzzy rules, and their equivalence to the SVM."""

import numpy as np
import pytest
from hypothesis import example, given

from streamart import SVFuzzyClassifier
from tests.contract.streams import edit_rows, get_learned_state, make_blobs, train_model
from tests.contract.test_invariants import mixed_type_rows


def make_mixed_rows(n_rows, n_classes):
    def build_features(i, x):
        return {
            "x0": 1e6 + 500 * x["x0"],
            "x1": None if i % 4 == 0 else x["x1"],
            "town": [None, "Graz", "Maribor"][i * i % 7 % 3],
            "zip": 8000 + i % 3,
            "id": f"row {i}",
            f"key {i * 7 % 13}": 1,
        }

    return edit_rows(make_blobs(n_rows, noise=1.5, n_classes=n_classes), build_features)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("options", [{}, {"scale": False}, {"width": 0.4}])
def test_rules_reproduce_decision_values(n_classes, options):
    rows = make_mixed_rows(460, n_classes)
    model = train_model(SVFuzzyClassifier(150, nominal_attributes=["zip"], **options), rows[:440])
    rules = model.rules()
    edge_cases = [
        {},
        {"x0": 1e300, "x2": -40},
        {"town": "Ptuj", "x3": "text", "zip": "8001", "new": 1},
    ]
    for x in [x for x, _ in rows[430:]] + edge_cases:
        decisions = model.decision_one(x)
        assert rules.decision_one(x) == pytest.approx(decisions, abs=1e-9)
        assert max(decisions, key=decisions.get) == model.predict_one(x)
    assert len(rules) == model.n_support_vectors > 20


@example(rows=[({"p": 0}, "v"), ({"p": 2e100}, "u")])
@given(rows=mixed_type_rows)
def test_rules_reproduce_decision_values_for_arbitrary_rows(rows):
    model = train_model(SVFuzzyClassifier(20), rows)
    rules = model.rules()
    for x, _ in rows:
        assert rules.decision_one(x) == pytest.approx(model.decision_one(x), abs=1e-6)
    assert str(rules)


def test_rules_use_input_units_and_feature_names():
    X = [{"height": 150.0, "town": "Graz"}, {"height": 190.0, "town": "Ptuj"}] * 2
    model = SVFuzzyClassifier(width=40, C=0.5, scale=False).fit(X, ["short", "tall"] * 2)
    assert set(str(model.rules()).splitlines()[:-1]) == {
        "IF height is about 150 ± 40 AND town is 'Graz' THEN short +0.5, tall -0.5",
        "IF height is about 190 ± 40 AND town is 'Ptuj' THEN tall +0.5, short -0.5",
    }


def test_center_is_printed_with_precision_of_width():
    model = SVFuzzyClassifier().fit([{"t": 1700000001.5}, {"t": 1700000003.5}], [0, 1])
    assert "t is about 1700000001.5 ± " in str(model.rules())


def test_rules_are_a_copy_sorted_by_output_magnitude():
    rows = make_mixed_rows(400, 3)
    model = train_model(SVFuzzyClassifier(100), rows[:200])
    initial_state, rules = get_learned_state(model), model.rules()
    assert get_learned_state(model) == initial_state
    text = str(rules)
    train_model(model, rows[200:])
    assert str(rules) == text != str(model.rules())
    assert (np.diff([max(map(abs, rule.outputs.values())) for rule in rules]) <= 0).all()


def test_debug_one_lists_largest_contributions():
    rows = make_blobs(200, noise=1.5)
    model, x = train_model(SVFuzzyClassifier(), rows), rows[0][0]
    rules, lines = model.rules(), model.debug_one(x, n_rules=3).splitlines()
    top_rule = max(rules, key=lambda rule: rule.strength(x) * max(map(abs, rule.outputs.values())))
    assert lines[0] == f"{top_rule.strength(x):.3f} × {top_rule}"
    assert lines[3].startswith(f"{len(rules) - 3} other rules")
    assert f"{max(model.decision_one(x).values()):+.4g}" in lines[5]
    assert lines[6:] == [f"Prediction: {model.predict_one(x)}"]
