"""Predefined streams, one for each type of drift."""

import string
from collections.abc import Callable, Hashable

from river.datasets import synth

from streamart.core.parameters import check_choice, check_count
from streamart.drift.datasets import transforms
from streamart.drift.datasets.generators import Circle, NoisyLetters
from streamart.drift.datasets.transforms import Head, Stream, SwapLabels, Switch


def _build_rbf(seed: int, concept: int = 0) -> Stream:
    """Return a Gaussian mixture stream. `concept` seeds the centroids, and `seed` the rows."""
    return synth.RandomRBF(concept, 2 * seed + concept, n_classes=4, n_features=6, n_centroids=20)


def _build_abrupt_drift(seed: int, n_rows: int) -> Stream:
    return Switch([synth.Agrawal(1, 2 * seed), synth.Agrawal(6, 2 * seed + 1)], at=[n_rows // 2])


def _build_gradual_drift(seed: int, n_rows: int) -> Stream:
    concepts = [synth.Sine(0, 2 * seed), synth.Sine(2, 2 * seed + 1)]
    return Switch(concepts, at=[2 * n_rows // 5], width=n_rows // 5, seed=seed)


def _build_incremental_drift(seed: int, n_rows: int) -> Stream:
    offsets: dict[Hashable, float] = dict.fromkeys(range(6), 1.0)
    return transforms.ShiftFeatures(_build_rbf(seed), 2 * n_rows // 5, offsets, width=n_rows // 5)


def _build_recurring_drift(seed: int, n_rows: int) -> Stream:
    concepts = [_build_rbf(seed, 0), _build_rbf(seed, 1)]
    return Switch(concepts * 2, at=[n_rows // 4, n_rows // 2, 3 * n_rows // 4])


# Each factory takes the seed and the number of rows.
_SCENARIO_FACTORIES: dict[str, Callable[[int, int], Stream]] = {
    "abrupt": _build_abrupt_drift,
    "gradual": _build_gradual_drift,
    "incremental": _build_incremental_drift,
    "recurring": _build_recurring_drift,
    "late-class": lambda seed, n: transforms.LateClass(_build_rbf(seed), at=n // 2, label=0),
    "rare-class": lambda seed, n: transforms.RareClass(_build_rbf(seed), 0, share=0.01, seed=seed),
    "label-noise": lambda seed, n: transforms.LabelNoise(synth.Waveform(seed), rate=0.2, seed=seed),
    "letters": lambda seed, n: NoisyLetters(10, None, seed),
    "letters-swapped": lambda seed, n: SwapLabels(NoisyLetters(10, None, seed), n // 2, "AT"),
    "letters-permuted": lambda seed, n: SwapLabels(
        NoisyLetters(10, None, seed), n // 2, string.ascii_uppercase
    ),
    "circle": lambda seed, n: Circle(None, seed),
    "circle-flipped": lambda seed, n: SwapLabels(Circle(None, seed), n // 2, [False, True]),
}

SCENARIOS = tuple(_SCENARIO_FACTORIES)
"""The names that `scenario` accepts."""


def scenario(name: str, seed: int = 0, n_samples: int = 20_000) -> Head:
    """Return a predefined river dataset, with its known drifts in `drifts`.

    Parameters
    ----------
    name
        One of `SCENARIOS`.
    seed
        The random seed of the rows. The concepts are the same for every seed.
    n_samples
        The number of rows. The drifts are at fixed fractions of it.

    Examples
    --------
    >>> from streamart.drift import scenario
    >>> scenario("gradual", n_samples=5000).drifts
    (Drift(row=2000, width=1000, kind='gradual'),)
    """
    check_choice("the scenario", name, SCENARIOS)
    check_count("n_samples", n_samples, low=10)
    stream = Head(_SCENARIO_FACTORIES[name](seed, n_samples), n_samples)
    stream.name = name
    return stream
