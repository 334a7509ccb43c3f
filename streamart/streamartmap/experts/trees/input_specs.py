"""The selection of the trees' inputs: each axis, and pairs of axes that one tree cannot find."""

import collections
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamart.streamartmap.experts.base import CapacityHint

# The input types
UNUSED = 0
NUMERIC = 1  # the value on an axis
DIFFERENCE = 2  # between two correlated numeric axes
CLASS_RATE = 3  # the odds ratio of a class, given a category or a pair of categories
FREQUENCY = 4  # of the category or pair of the preceding CLASS_RATE input

MAX_INPUTS = 240  # An input's index is one byte.
MAX_RATE_CLASSES = 6  # With more than two classes, the first few each have a CLASS_RATE input.
MAX_CATEGORY_PAIRS = 24
MAX_PAIR_REPEAT_RATE = 0.6  # A tree finds a more common pair without a dedicated input.
MAX_DIFFERENCES = 8
CORRELATION_THRESHOLD = 0.7  # Above it, a split on either axis says little about the difference.
MIN_CORRELATION_POINTS, MAX_CORRELATION_ROWS = 100, 10_000  # the period of the correlation search


class InputSpec(NamedTuple):
    """The definition of an input. `other_axis` is the second axis of a pair, or equals `axis`."""

    input_type: int
    axis: int
    other_axis: int
    label: int = 0  # the class of a CLASS_RATE
    slope: float = 0.0  # A DIFFERENCE is `value[axis] - slope * value[other_axis]`.


def select_new_specs(hint: CapacityHint, existing: list[InputSpec]) -> list[InputSpec]:
    """Return the inputs to add to `existing`, the most useful first. Inputs are permanent."""
    nominal = [a for a, rate in hint.repeat_rates.items() if rate is not None]
    numeric = [a for a in hint.repeat_rates if a not in nominal]
    specs = [InputSpec(NUMERIC, a, a) for a in numeric]
    for a, b in [*((a, a) for a in nominal), *_find_rare_pairs(hint, existing)]:
        specs += [InputSpec(CLASS_RATE, a, b), InputSpec(FREQUENCY, a, b)]
    if len(hint.sample_points) >= MIN_CORRELATION_POINTS and hint.n_rows <= MAX_CORRELATION_ROWS:
        differences = [spec for spec in existing if spec.input_type == DIFFERENCE]
        specs += _generate_difference_specs(hint, numeric, differences)
    if hint.n_classes > 2:
        labels = range(1, min(hint.n_classes, MAX_RATE_CLASSES))
        specs += [InputSpec(CLASS_RATE, a, a, label) for label in labels for a in nominal]
    existing_set = set(existing)
    return [spec for spec in specs if spec not in existing_set][: MAX_INPUTS - len(existing)]


def _find_rare_pairs(hint: CapacityHint, existing: list[InputSpec]) -> list[tuple[int, int]]:
    """Return the new pairs of nominal axes with the lowest repeat rates, for two classes only."""
    rate_specs = [spec for spec in existing if spec.input_type == CLASS_RATE]
    pairs = {(spec.axis, spec.other_axis) for spec in rate_specs if spec.axis != spec.other_axis}
    if hint.n_classes > 2 or len(pairs) >= MAX_CATEGORY_PAIRS:
        return []
    rates = {a: rate for a, rate in hint.repeat_rates.items() if rate is not None}
    rarest = sorted(rates, key=rates.__getitem__)[: MAX_CATEGORY_PAIRS + 1]
    joint = {(a, b): rates[a] * rates[b] for a, b in itertools.combinations(sorted(rarest), 2)}
    new_pairs = [pair for pair in joint if joint[pair] < MAX_PAIR_REPEAT_RATE and pair not in pairs]
    return sorted(new_pairs, key=joint.__getitem__)[: MAX_CATEGORY_PAIRS - len(pairs)]


def _generate_difference_specs(
    hint: CapacityHint, numeric_axes: list[int], existing: list[InputSpec]
) -> Iterator[InputSpec]:
    """Yield the most correlated new pairs. For diversity, an axis is in at most two pairs."""
    if len(existing) >= MAX_DIFFERENCES or len(numeric_axes) < 2:
        return
    points = hint.sample_points[:, numeric_axes]
    is_finite = np.isfinite(points)
    means = np.where(is_finite, points, 0).sum(axis=0) / np.maximum(is_finite.sum(axis=0), 1)
    centered = np.where(is_finite, points - means, 0)
    norms = np.sqrt((centered**2).sum(axis=0)) + 1e-300
    correlations = np.triu((centered / norms).T @ (centered / norms), 1)
    rows, columns = np.nonzero(abs(correlations) > CORRELATION_THRESHOLD)
    order = np.argsort(-abs(correlations[rows, columns]).round(6), kind="stable")
    pairs = {(spec.axis, spec.other_axis) for spec in existing}
    pair_counts = collections.Counter(itertools.chain.from_iterable(pairs))
    for i, j in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        a, b = numeric_axes[i], numeric_axes[j]
        if (a, b) not in pairs and max(pair_counts[a], pair_counts[b]) < 2:
            slope = np.sign(correlations[i, j]) * norms[i] / norms[j]
            yield InputSpec(DIFFERENCE, a, b, slope=slope)
            pairs.add((a, b))
            pair_counts.update((a, b))
            if len(pairs) == MAX_DIFFERENCES:
                return
