"""Parameters, `nodes()`, and the validation of saved state."""

import inspect

import numpy as np
import pandas as pd
import pytest

import streamart
from streamart import ExplicitImplicitARTMAP, FuzzyARTMAP, HypersphereARTMAP
from streamart.artmap import Node
from tests.contract.streams import compute_accuracy, make_blobs, train_model
from tests.storage.write_fixtures import FIXTURE_DIRECTORY


@pytest.mark.parametrize("value", [-1, float("nan"), "high"])
def test_invalid_parameter_error_names_parameter_and_value(model_class, value):
    names = inspect.signature(model_class).parameters.keys() - {"bounds", "nominal_attributes"}
    for name in names:
        with pytest.raises(ValueError, match=f"{name} .*{value}"):
            model_class(**{name: value})


def test_nodes_use_original_units_and_feature_names():
    model = FuzzyARTMAP(vigilance=0, bounds={"kg": (0, 200), "cm": (50, 250)})
    model.learn_one({"kg": 60, "cm": 170, "team": "red"}, "adult")
    model.learn_one({"kg": 80, "cm": 160, "team": "red"}, "adult", w=2)
    model.learn_one({"kg": 20}, "child")
    assert model.nodes() == [
        Node(
            label="adult",
            support=3,
            classes={"adult": 1},
            centre={"kg": 70, "cm": 165, "team": "red"},
            low={"kg": 60, "cm": 160},
            high={"kg": 80, "cm": 170},
        ),
        Node("child", 1, {"child": 1}, {"kg": 20}, {"kg": 20}, {"kg": 20}),
    ]


def test_node_centers_are_near_class_means(model_class):
    assert model_class().nodes() == []
    rows = [({"a": 1e6 + 100 * x["x0"], "b": x["x1"], "t": y}, y) for x, y in make_blobs(noise=0.2)]
    nodes = train_model(model_class(), rows).nodes()
    for label, a, b in [("c0", 1e6, 0), ("c1", 1e6 + 300, 0), ("c2", 1e6, 3)]:
        node = max((node for node in nodes if node.label == label), key=lambda node: node.support)
        assert node.centre["a"] == pytest.approx(a, abs=50)
        assert node.centre["b"] == pytest.approx(b, abs=0.5)
        assert node.centre["t"] == label
        assert a - 200 < node.low["a"] <= node.centre["a"] <= node.high["a"] < a + 200


def test_hypersphere_box_is_wider_in_less_relevant_feature():
    X = np.random.default_rng(0).random((2000, 2))
    model = HypersphereARTMAP(bounds=(0, 1))
    model.learn_many(pd.DataFrame(X), X[:, 0] > 0.5)
    node = max(model.nodes(), key=lambda node: node.support)
    assert node.high[1] - node.low[1] > 5 * (node.high[0] - node.low[0])


def test_format_1_model_loads_with_extensions_disabled(model_class):
    model = streamart.load(FIXTURE_DIRECTORY / "v1" / f"{model_class.__name__}.streamart")
    extensions = ["voting", "relevance", "alarm", "reach", "force_margin", "max_idle"]
    assert not any(getattr(model, name, None) for name in extensions)
    model.mutate({"voting": True})
    assert compute_accuracy(model, make_blobs(), last_n_rows=500) > 0.95


def test_error_rate_uses_partial_window():
    model = ExplicitImplicitARTMAP(map_learning_rate=1, error_window=4, bounds=(0, 1))
    rates = [model.error_rate]
    for label in "abaaaaa":
        rates.append(train_model(model, [({"x": 0.5}, label)]).error_rate)
    assert rates == [0, 0, 1 / 2, 1 / 3, 1 / 4, 1 / 4, 0, 0]


@pytest.mark.parametrize(
    ("name", "corrupt"),
    [
        ("n_nodes", lambda count: count - 1),
        ("map_field.next_link", np.zeros_like),
        ("map_field.first_link", lambda links: np.full_like(links, -1)),
        ("map_field.labels", lambda labels: np.full_like(labels, -1)),
        ("map_field.n_free_links", lambda count: count + 1),
        ("map_field.first_free_link", lambda _: 10**6),
        ("support", lambda support: support + 1),
    ],
)
def test_inconsistent_saved_state_is_rejected(model_class, name, corrupt):
    snapshot = train_model(model_class(), make_blobs(30)).snapshot()
    model_class().restore(snapshot)
    snapshot.state[name] = corrupt(snapshot.state[name])
    with pytest.raises(ValueError, match=r"nodes|links"):
        model_class().restore(snapshot)
