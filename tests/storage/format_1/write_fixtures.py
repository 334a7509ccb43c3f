"""Writes the fixtures in this directory. It must be run with a release that saves format 1."""

import json
from pathlib import Path

import streamart

FIXTURE_DIRECTORY = Path(__file__).parent
MODEL_NAMES = ["FuzzyARTMAP", "SVFuzzyClassifier", "StreamARTMAP"]


def build_row(i):
    x = {
        "day": f"2026-01-0{1 + i % 3}T08:00:00",
        "message": ["please call me back", "a very long complaint " * 9][i % 2],
        "code": "a code that is declared " * 5 + str(i % 4),
        "amount": 10**16 * (1 + i % 5),
    }
    return x, (i % 3 + i % 2 + (i % 5 > 2)) % 3


if __name__ == "__main__":
    probabilities = {}
    for name in MODEL_NAMES:
        model = getattr(streamart, name)(nominal_attributes=["code"])
        for i in range(50):
            model.learn_one(*build_row(i))
        streamart.save(model, FIXTURE_DIRECTORY / f"{name}.streamart")
        probabilities[name] = [
            list(model.predict_proba_one(build_row(i)[0]).values()) for i in range(50, 62)
        ]
    (FIXTURE_DIRECTORY / "expected_probabilities.json").write_text(json.dumps(probabilities) + "\n")
