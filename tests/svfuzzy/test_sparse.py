"""Sparse storage in the window, compared with dense storage of the same rows."""

import pickle

import numpy as np
import pytest

from streamart import SVFuzzyClassifier
from streamart.encoding import vocabulary
from streamart.svfuzzy import window
from tests.contract.streams import collect_probabilities, get_learned_state, train_model


def make_documents(n_rows=400):
    """Return bags of tokens. Two frequent features first appear late, so they are sparse too."""
    rng = np.random.default_rng(0)
    rows = []
    for i, y in enumerate(rng.integers(3, size=n_rows).tolist()):
        tokens = [*rng.integers(300, size=rng.integers(2, 9)), 1000 + 5 * y + rng.integers(7)]
        x = {f"w{token}": int(rng.integers(1, 3)) for token in tokens}
        if i > 60 and rng.random() < 0.8:
            x |= {"length": rng.normal(y), "source": f"s{rng.integers(y + 1)}"}
        rows.append((x, y))
    return rows


ROWS = make_documents()


def flatten_probabilities(predictions):
    return [p for probabilities in predictions for p in probabilities.values()]


@pytest.mark.parametrize("evicts_columns", [False, True])
def test_sparse_and_dense_storage_give_the_same_results(monkeypatch, evicts_columns):
    if evicts_columns:
        monkeypatch.setattr(vocabulary, "MAX_FEATURES", 150)
    sparse, dense = (SVFuzzyClassifier(100, 20, width=1.0) for _ in range(2))
    actual = flatten_probabilities(collect_probabilities(sparse, ROWS))
    monkeypatch.setattr(window, "MIN_DENSITY", 0)
    expected = flatten_probabilities(collect_probabilities(dense, ROWS))
    assert actual == pytest.approx(expected, abs=0.02)
    assert sparse._compiled_model.sizes["dense_columns"] < 100
    assert dense._compiled_model.sizes["dense_columns"] > 100
    assert sparse.snapshot().categories == dense.snapshot().categories == ["s0", "s1", "s2"]
    x = ROWS[-1][0]
    assert sparse.rules().decision_one(x) == pytest.approx(sparse.decision_one(x))


def test_restored_model_continues_exactly():
    model, restored = (SVFuzzyClassifier(60, 25) for _ in range(2))
    for start in range(0, len(ROWS), 40):
        restored = pickle.loads(pickle.dumps(restored))
        batch = ROWS[start : start + 40]
        assert collect_probabilities(restored, batch) == collect_probabilities(model, batch)
    assert get_learned_state(restored) == get_learned_state(model)


def test_unsorted_entries_are_rejected():
    snapshot = train_model(SVFuzzyClassifier(), ROWS[:100]).snapshot()
    snapshot.state["window.entry_columns"] = snapshot.state["window.entry_columns"][:, ::-1].copy()
    with pytest.raises(ValueError, match="out of order"):
        SVFuzzyClassifier().restore(snapshot)
