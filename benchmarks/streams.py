"""The benchmark streams, loaded into memory."""

import itertools
import random
from pathlib import Path
from typing import Any

from river import datasets
from river.datasets import synth

from streamart import drift
from streamart.files import TableFile

type Rows = list[tuple[dict[Any, Any], Any]]

DIRECTORY_HELP = "directory of CSV files with a `class` column"
SHUFFLE_BLOCK_ROWS = 100


def load_streams(directory: Path | None) -> dict[str, Rows]:
    """Return the CSV files in `directory`, labeled by `class`, or river's streams for None."""
    if directory:
        paths = sorted(directory.glob("*.csv*"))
        if not paths:
            raise SystemExit(f"{directory} has no CSV files")
        return {path.name.split(".")[0]: list(TableFile(path, "class")) for path in paths}
    streams: dict[str, Any] = {
        "bananas": datasets.Bananas(),
        "phishing": datasets.Phishing(),
        "segments": datasets.ImageSegments(),
    }
    generators = {
        "agrawal": synth.Agrawal(classification_function=3, perturbation=0.05, seed=7),
        "hyperplane": synth.Hyperplane(seed=7, n_drift_features=5, mag_change=0.002),
        "rbf": synth.RandomRBFDrift(7, 8, n_classes=4, change_speed=0.0005),
        "led": synth.LED(seed=7, noise_percentage=0.1, irrelevant_features=True),
        "sine": drift.Switch([synth.Sine(f, seed=7 + f) for f in (0, 3)], at=[5000]),
    }
    for name, generator in generators.items():
        streams[name] = list(drift.Head(generator, 10_000))
        streams[f"{name}+noise"] = drift.LabelNoise(streams[name], 0.15, seed=7)
    return {name: list(stream) for name, stream in streams.items()}


def shuffle_in_blocks(rows: Rows) -> Rows:
    """Shuffle `rows` locally, which preserves drift and removes the autocorrelation of labels."""
    rng, blocks = random.Random(0), itertools.batched(rows, SHUFFLE_BLOCK_ROWS, strict=False)
    return [row for block in blocks for row in rng.sample(block, len(block))]
