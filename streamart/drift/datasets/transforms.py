"""Transforms that add drift to a stream. Each is a river dataset that lists its `drifts`."""

import bisect
import itertools
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from river.datasets import base

from streamart.core.parameters import check_count, check_number
from streamart.drift.datasets.drifts import Drift
from streamart.encoding.scalars import parse_scalar
from streamart.tasks.labels import is_missing_label

type Sample = tuple[dict[Hashable, Any], Any]
type Stream = Iterable[Any]

MAX_LOOKAHEAD_ROWS = 200_000  # of an infinite stream, to search for a label or a feature


def is_infinite_stream(stream: Stream) -> bool:
    if isinstance(stream, TransformedStream):
        return stream.n_samples is None and stream.has_infinite_source
    return isinstance(stream, base.SyntheticDataset) and stream.n_samples is None


def _check_reiterable(stream: Stream) -> None:
    if isinstance(stream, Iterator):
        raise TypeError("stream is an iterator and can be read only once; pass a dataset or a list")


class TransformedStream(base.Dataset[Sample]):
    """A stream derived from `sources`. `drifts` lists their drifts and its own, sorted by row."""

    name: str | None = None

    def __init__(self, stream: Stream, *drifts: Drift) -> None:
        for drift in drifts:
            check_count("at", drift.row, low=0)
            check_count("width", drift.width, low=0)
        _check_reiterable(stream)
        n_samples = len(stream) if isinstance(stream, list) else getattr(stream, "n_samples", None)
        super().__init__(
            task=getattr(stream, "task", base.MULTI_CLF),
            n_features=getattr(stream, "n_features", 0),
            n_samples=n_samples,
            n_classes=getattr(stream, "n_classes", None),
        )
        self.sources = [stream]
        self.has_infinite_source = is_infinite_stream(stream)
        self.drifts = tuple(sorted({*getattr(stream, "drifts", ()), *drifts}))


def _compute_progress(rows_since_start: int, width: int) -> float:
    return min(1.0, (rows_since_start + 1) / (width + 1))


def _require_names(role: str, names: Iterable[Hashable], stream: Stream) -> Iterator[Sample]:
    """Scan `stream` for all `names` of the `role` "label" or "feature". Return a new iterator.

    Raise `ValueError` if one is absent, because a mistyped name would silently disable the drift.
    """
    unseen = set(names)
    max_rows = MAX_LOOKAHEAD_ROWS if is_infinite_stream(stream) else None
    for x, y in itertools.islice(stream, max_rows):
        unseen.difference_update([y] if role == "label" else x)
        if not unseen:
            return iter(stream)
    raise ValueError(f"the stream has no {role} {', '.join(sorted(map(repr, unseen)))}")


class Head(TransformedStream):
    """The first `n_samples` rows of a stream. Unlike `take`, it can be iterated repeatedly."""

    def __init__(self, stream: Stream, n_samples: int) -> None:
        check_count("n_samples", n_samples)
        super().__init__(stream)
        self.n_samples = min(n_samples, self.n_samples or n_samples)
        self.drifts = tuple(drift for drift in self.drifts if drift.row < n_samples)

    def __iter__(self) -> Iterator[Sample]:
        return itertools.islice(self.sources[0], self.n_samples)


class Switch(TransformedStream):
    """A stream that switches between concepts, for abrupt, gradual or recurring drift.

    Parameters
    ----------
    streams
        The concepts, in order. A repeated stream resumes where it stopped.
    at
        The start row of each transition.
    width
        The number of rows over which the probability of the new stream increases from 0 to 1.
    seed
        The random seed for choosing between the two streams during a transition.

    Examples
    --------
    >>> from river.datasets import synth
    >>> from streamart.drift import Switch
    >>> a, b = synth.SEA(variant=0, seed=1), synth.SEA(variant=2, seed=2)
    >>> [(drift.row, drift.kind) for drift in Switch([a, b, a], at=[1000, 2000]).drifts]
    [(1000, 'abrupt'), (2000, 'recurring')]
    """

    def __init__(
        self, streams: Sequence[Stream], at: Sequence[int], width: int = 0, seed: int = 0
    ) -> None:
        if len(at) != len(streams) - 1 or sorted(set(at)) != list(at):
            raise ValueError(f"at must list {len(streams) - 1} increasing row indexes, not {at!r}")
        if any(getattr(stream, "drifts", ()) for stream in streams):
            raise ValueError("Switch renumbers the rows of streams; apply it before any drift")
        for stream in streams:
            _check_reiterable(stream)
        distinct = list({id(stream): stream for stream in streams}.values())
        self.source_indexes = [[*map(id, distinct)].index(id(stream)) for stream in streams]
        new_concept_kind = "gradual" if width else "abrupt"
        kinds = [
            "recurring" if source_index in self.source_indexes[:i] else new_concept_kind
            for i, source_index in enumerate(self.source_indexes)
        ]
        super().__init__(streams[-1], *map(Drift, at, itertools.repeat(width), kinds[1:]))
        self.sources, self.n_samples = distinct, None
        self.at, self.width, self.seed = list(at), width, seed

    def __iter__(self) -> Iterator[Sample]:
        rng = random.Random(f"switch {self.seed}")
        concepts = [iter(stream) for stream in self.sources]
        for row in itertools.count():
            stage = bisect.bisect(self.at, row)
            if stage and rng.random() >= _compute_progress(row - self.at[stage - 1], self.width):
                stage -= 1
            if (sample := next(concepts[self.source_indexes[stage]], None)) is None:
                return
            yield sample


class SwapLabels(TransformedStream):
    """A stream in which, from row `at`, each of `labels` is replaced by the next, cyclically.

    List two labels to swap them, or all of the stream's labels to permute them.

    Examples
    --------
    >>> from streamart.drift import SwapLabels
    >>> [y for x, y in SwapLabels([({}, y) for y in "abcabc"], at=3, labels=["a", "b"])]
    ['a', 'b', 'c', 'b', 'a', 'c']
    """

    def __init__(self, stream: Stream, at: int, labels: Sequence[Hashable]) -> None:
        if not 2 <= len(set(labels)) == len(labels):
            raise ValueError(f"labels must list two or more distinct labels, not {labels!r}")
        super().__init__(stream, Drift(at, kind="labels swapped"))
        self.at, self.labels = at, list(labels)

    def __iter__(self) -> Iterator[Sample]:
        label_map = dict(zip(self.labels, [*self.labels[1:], self.labels[0]], strict=True))
        for row, (x, y) in enumerate(_require_names("label", self.labels, self.sources[0])):
            yield x, label_map.get(y, y) if row >= self.at else y


class ShiftFeatures(TransformedStream):
    """A stream in which, from row `at`, the offset `by[name]` is added to each feature `name`.

    The offset increases linearly over `width` rows.

    Examples
    --------
    >>> from streamart.drift import ShiftFeatures
    >>> stream = ShiftFeatures([({"t": 0}, "a")] * 5, at=1, by={"t": 3}, width=2)
    >>> [x["t"] for x, y in stream]
    [0, 1.0, 2.0, 3.0, 3.0]
    """

    def __init__(
        self, stream: Stream, at: int, by: Mapping[Hashable, float], width: int = 0
    ) -> None:
        super().__init__(stream, Drift(at, width, "incremental" if width else "features shifted"))
        self.at, self.by, self.width = at, dict(by), width

    def __iter__(self) -> Iterator[Sample]:
        for row, (x, y) in enumerate(_require_names("feature", self.by, self.sources[0])):
            if row >= self.at:
                progress, x = _compute_progress(row - self.at, self.width), dict(x)
                for name, offset in self.by.items():
                    value = parse_scalar(name, x.get(name))
                    if isinstance(value, str):
                        raise ValueError(f"feature {name!r} has the non-numeric value {value!r}")
                    if value is not None:
                        x[name] = value + progress * offset
            yield x, y


class DropFeature(TransformedStream):
    """A stream in which `feature` is absent from row `at`, as when a sensor fails.

    Examples
    --------
    >>> from streamart.drift import DropFeature
    >>> [x for x, y in DropFeature([({"t": 1, "u": 2}, "a")] * 2, at=1, feature="t")]
    [{'t': 1, 'u': 2}, {'u': 2}]
    """

    def __init__(self, stream: Stream, at: int, feature: Hashable) -> None:
        super().__init__(stream, Drift(at, kind="feature dropped"))
        self.at, self.feature = at, feature

    def __iter__(self) -> Iterator[Sample]:
        for row, (x, y) in enumerate(_require_names("feature", [self.feature], self.sources[0])):
            yield x if row < self.at else {k: v for k, v in x.items() if k != self.feature}, y


class FilteredStream(TransformedStream):
    """A transform that removes rows, which would invalidate the row indexes of existing drifts."""

    def __init__(self, stream: Stream, *drifts: Drift) -> None:
        if getattr(stream, "drifts", ()):
            raise ValueError(f"{type(self).__name__} removes rows; apply it before any drift")
        super().__init__(stream, *drifts)
        self.n_samples = None


class LateClass(FilteredStream):
    """A stream whose first `at` rows exclude the class `label`.

    Examples
    --------
    >>> from streamart.drift import LateClass
    >>> [y for x, y in LateClass([({}, y) for y in "ababab"], at=2, label="b")]
    ['a', 'a', 'b', 'a', 'b']
    """

    def __init__(self, stream: Stream, at: int, label: Hashable) -> None:
        super().__init__(stream, Drift(at, kind="new class"))
        self.at, self.label = at, label

    def __iter__(self) -> Iterator[Sample]:
        rows = _require_names("label", [self.label], self.sources[0])
        yield from itertools.islice((row for row in rows if row[1] != self.label), self.at)
        yield from rows


class RareClass(FilteredStream):
    """A stream with the class `label` randomly undersampled to about the fraction `share`.

    Examples
    --------
    >>> from streamart.drift import Circle, RareClass
    >>> labels = [y for x, y in RareClass(Circle(), label=True, share=0.05)]
    >>> round(sum(labels) / len(labels), 2)
    0.05
    """

    def __init__(self, stream: Stream, label: Hashable, share: float = 0.01, seed: int = 0) -> None:
        check_number("share", share, 0, 0.5, exclusive_low=True)
        super().__init__(stream)
        self.label, self.share, self.seed = label, share, seed

    def __iter__(self) -> Iterator[Sample]:
        rng = random.Random(f"rare {self.seed}")
        odds = self.share / (1 - self.share)
        n_rare = n_others = 0
        for x, y in _require_names("label", [self.label], self.sources[0]):
            n_rare += y == self.label
            n_others += y != self.label
            if y != self.label or rng.random() * n_rare < odds * n_others:
                yield x, y


class LabelNoise(TransformedStream):
    """A stream in which, from row `at`, a fraction `rate` of labels become another seen class.

    Models are scored on the noisy labels too, so accuracy is at most 1 - `rate`.

    Examples
    --------
    >>> from streamart.drift import Circle, LabelNoise
    >>> pairs = zip(Circle(), LabelNoise(Circle(), rate=0.2))
    >>> round(sum(clean != noisy for clean, noisy in pairs) / 20_000, 2)
    0.2
    """

    def __init__(self, stream: Stream, rate: float = 0.1, at: int = 0, seed: int = 0) -> None:
        check_number("rate", rate, 0, 1)
        super().__init__(stream, *([Drift(at, kind="label noise")] if at else []))
        self.rate, self.at, self.seed = rate, at, seed

    def __iter__(self) -> Iterator[Sample]:
        rng = random.Random(f"noise {self.seed}")
        seen_labels: dict[Any, None] = {}
        for row, (x, y) in enumerate(self.sources[0]):
            if not is_missing_label(y):
                seen_labels[y] = None
                if row >= self.at and len(seen_labels) > 1 and rng.random() < self.rate:
                    y = rng.choice([label for label in seen_labels if label != y])
            yield x, y
