"""The drift scenarios and the stream transforms."""

import collections
import pickle

import pytest
from river import datasets
from river.datasets import synth

from streamart import drift
from streamart.drift.datasets.generators import load_alphabet


def generate_single_class_rows(label):
    return [({"i": i}, label) for i in range(3000)]


@pytest.mark.parametrize("name", drift.SCENARIOS)
def test_scenario_is_a_seeded_river_dataset(name):
    stream = drift.scenario(name, seed=1, n_samples=400)
    rows = list(stream)
    assert isinstance(stream, datasets.base.Dataset)
    assert len(rows) == stream.n_samples == 400
    assert "400" in repr(stream)
    assert list(stream) == rows == list(pickle.loads(pickle.dumps(stream)))
    assert list(drift.scenario(name, seed=2, n_samples=400)) != rows
    is_stationary = name in ("rare-class", "label-noise", "letters", "circle")
    assert len(stream.drifts) == (0 if is_stationary else 3 if name == "recurring" else 1)


def test_noisy_letters_have_the_requested_number_of_flips():
    letters = load_alphabet()
    assert len({tuple(pixels) for pixels in letters.values()}) == 26
    for x, y in drift.NoisyLetters(flips=15, n_samples=200):
        assert sum(x[i] != pixel for i, pixel in enumerate(letters[y])) == 15


def test_switch_rejects_a_single_pass_stream():
    with pytest.raises(TypeError, match="only once"):
        drift.Switch([iter([({}, "a")] * 3), [({}, "b")] * 3], at=[3])


def test_recurring_concept_resumes_at_its_next_row():
    a, b = generate_single_class_rows("a"), generate_single_class_rows("b")
    rows = list(drift.Switch([a, b, a], at=[2, 4]).take(6))
    assert [(y, x["i"]) for x, y in rows] == list(zip("aabbaa", [0, 1, 0, 1, 2, 3], strict=True))


def test_gradual_drift_mixes_the_concepts_only_within_its_width():
    concepts = [generate_single_class_rows(0), generate_single_class_rows(1)]
    labels = [y for _, y in drift.Switch(concepts, at=[1000], width=2000).take(4000)]
    fractions = [sum(labels[start : start + 1000]) / 1000 for start in range(0, 4000, 1000)]
    assert (fractions[0], fractions[3]) == (0, 1)
    assert fractions[1:3] == pytest.approx([0.25, 0.75], abs=0.05)


def test_late_class_first_appears_at_the_midpoint():
    labels = [y for _, y in drift.scenario("late-class", n_samples=2000)]
    assert 1000 <= labels.index(0) < 1050


def test_rare_class_has_one_percent_of_the_rows():
    counts = collections.Counter(y for _, y in drift.scenario("rare-class", n_samples=10_000))
    assert counts[0] == pytest.approx(100, abs=30)


def test_transforms_compose_and_do_not_modify_their_source():
    rows = list(datasets.Phishing())
    shifted = drift.ShiftFeatures(rows, at=300, by={"https": 5})
    stream = drift.SwapLabels(drift.DropFeature(shifted, 900, "is_popular"), 600, [True, False])
    assert [change.row for change in stream.drifts] == [300, 600, 900]
    for i, ((x, y), (original_x, original_y)) in enumerate(zip(stream, rows, strict=True)):
        assert x["https"] - original_x["https"] == 5 * (i >= 300)
        assert (y != original_y, "is_popular" not in x) == (i >= 600, i >= 900)
    assert rows == list(datasets.Phishing())


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda rows: drift.SwapLabels(rows, 10, ["x", "y"]), "no label 'x', 'y'"),
        (lambda rows: drift.SwapLabels(rows, 10, [True, "y"]), "no label 'y'"),
        (lambda rows: drift.SwapLabels(rows, -1, [True, False]), "at must be"),
        (lambda rows: drift.ShiftFeatures(rows, 10, {"htps": 1}), "no feature 'htps'"),
        (lambda rows: drift.DropFeature(rows, 10, "htps"), "no feature 'htps'"),
        (lambda rows: drift.RareClass(rows, "x"), "no label 'x'"),
        (lambda rows: drift.LateClass(rows, 10, "x"), "no label 'x'"),
        (
            lambda rows: drift.RareClass(drift.DropFeature(rows, 10, "https"), True),
            "before any drift",
        ),
        (lambda rows: drift.Switch([rows, synth.SEA()], at=[5, 9]), "1 increasing row indexes"),
        (lambda rows: drift.scenario("sudden"), "must be one of 'abrupt'"),
    ],
)
def test_invalid_or_ineffective_transform_is_rejected(transform, message):
    with pytest.raises(ValueError, match=message):
        list(transform(datasets.Phishing()))
