"""The two stationary benchmark streams for Kamio's ARTMAPs."""

import itertools
import math
import random
from collections.abc import Hashable, Iterator
from importlib import resources

from river.datasets import base

LETTER_SIZE_PIXELS = 7
N_PIXELS = LETTER_SIZE_PIXELS**2


def load_alphabet() -> dict[str, list[float]]:
    """Return the 49 pixels of each capital letter, row by row, as 0.0 and 1.0."""
    lines = resources.files(__package__).joinpath("alphabet.txt").read_text("ascii").split()
    glyphs = itertools.batched(lines, 1 + LETTER_SIZE_PIXELS, strict=True)
    return {letter: [float(pixel == "#") for pixel in "".join(rows)] for letter, *rows in glyphs}


class NoisyLetters(base.SyntheticDataset[tuple[dict[Hashable, float], str]]):
    """The 26 capital letters on 7 x 7 pixels, sampled uniformly, each with some pixels inverted.

    This is the experiment of Fig. 5 in Kamio et al., with letters drawn for this project. The
    features are the pixels 0 to 48, as 0.0 or 1.0.

    Parameters
    ----------
    flips
        The number of inverted pixels per row: the paper's Hamming distance.
    n_samples
        The number of rows, or None for an infinite stream.
    seed
        The random seed. Every iteration yields the same rows.

    Examples
    --------
    >>> from streamart.drift import NoisyLetters
    >>> [y for x, y in NoisyLetters(flips=0, n_samples=4, seed=1)]
    ['E', 'S', 'Z', 'Y']

    References
    ----------
    Kamio et al., "Fuzzy ARTMAP with Explicit and Implicit Weights".
    """

    def __init__(self, flips: int = 10, n_samples: int | None = 20_000, seed: int = 0) -> None:
        if flips not in range(N_PIXELS + 1):
            raise ValueError(f"flips must be an integer from 0 to {N_PIXELS}, not {flips!r}")
        super().__init__(base.MULTI_CLF, N_PIXELS, n_samples, n_classes=26)
        self.flips, self.seed = flips, seed

    def __iter__(self) -> Iterator[tuple[dict[Hashable, float], str]]:
        rng = random.Random(self.seed)
        letters: list[tuple[str, dict[Hashable, float]]]
        letters = [(letter, dict(enumerate(pixels))) for letter, pixels in load_alphabet().items()]
        for _ in itertools.islice(itertools.count(), self.n_samples):
            letter, pixels = rng.choice(letters)
            x = pixels.copy()
            for pixel in rng.sample(range(N_PIXELS), self.flips):
                x[pixel] = 1.0 - x[pixel]
            yield x, letter


class Circle(base.SyntheticDataset[tuple[dict[Hashable, float], bool]]):
    """Points in the unit square, labeled True inside a central circle that covers half of it.

    The features are `x` and `y`.

    Parameters
    ----------
    n_samples
        The number of rows, or None for an infinite stream.
    seed
        The random seed. Every iteration yields the same rows.

    Examples
    --------
    >>> from streamart.drift import Circle
    >>> round(sum(y for x, y in Circle(n_samples=10_000)) / 10_000, 1)
    0.5
    """

    def __init__(self, n_samples: int | None = 20_000, seed: int = 0) -> None:
        super().__init__(base.BINARY_CLF, 2, n_samples, n_classes=2)
        self.seed = seed

    def __iter__(self) -> Iterator[tuple[dict[Hashable, float], bool]]:
        rng = random.Random(self.seed)
        radius = math.sqrt(0.5 / math.pi)
        for _ in itertools.islice(itertools.count(), self.n_samples):
            x, y = rng.random(), rng.random()
            yield {"x": x, "y": y}, math.hypot(x - 0.5, y - 0.5) < radius
