"""Schedules of label arrival, and a classifier that records its calls."""

import collections
import random

from river import base


def _create_exponential_schedule(seed, mean_delay):
    rng = random.Random(seed)
    return lambda i, y: i + 1 + int(rng.expovariate(1 / mean_delay))


# Factories of a function that returns the row before which the label `y` of row `i` arrives.
DELAY_SCHEDULES = {
    "immediate": lambda: lambda i, y: i + 1,
    "fixed_97": lambda: lambda i, y: i + 97,
    "fixed_200": lambda: lambda i, y: i + 200,
    "per_class": lambda: lambda i, y: i + (20 if y else 200),
    "batched": lambda: lambda i, y: (i // 200 + 1) * 200,
    "random": lambda: _create_exponential_schedule(5, 100),
}


def generate_events(rows, schedule, labeled_fraction=1.0, sort_by_class=True):
    """Yield ("predict", i) for each row, and ("learn", i) when its label arrives.

    `sort_by_class` applies to the labels that arrive together.
    """
    get_arrival_index, rng = DELAY_SCHEDULES[schedule](), random.Random(1)
    arrivals = collections.defaultdict(list)
    for i, (_, y) in enumerate(rows):
        if rng.random() < labeled_fraction:
            arrivals[get_arrival_index(i, y)].append(i)
    for i in range(len(rows)):
        indexes = sorted(arrivals[i], key=lambda j: rows[j][1]) if sort_by_class else arrivals[i]
        yield from (("learn", j) for j in indexes)
        yield "predict", i


def replay_events(model, rows, events):
    """Apply `events` to `model`, and return the probabilities of each prediction."""
    probabilities = []
    for operation, i in events:
        if operation == "predict":
            probabilities.append(model.predict_proba_one(rows[i][0]))
        else:
            model.learn_one(*rows[i])
    return probabilities


def make_numbered_rows(n_rows, positive_rate=0.2, seed=0):
    """Return rows with their index in the feature "i", and True as the minority class."""
    rng = random.Random(seed)
    labels = [rng.random() < positive_rate for _ in range(n_rows)]
    return [({"i": i, "a": rng.gauss(1.5 * y, 1)}, y) for i, y in enumerate(labels)]


class RecordingClassifier(base.Classifier):
    """A spy whose `learn_calls` are tuples of (row index, label, weight, predictions so far)."""

    def __init__(self):
        self.learn_calls, self.n_predictions = [], 0

    def learn_one(self, x, y, w=1.0):
        self.learn_calls.append((x.get("i"), y, w, self.n_predictions))

    def predict_proba_one(self, x):
        self.n_predictions += 1
        return {False: 1 - 1 / (1 + self.n_predictions), True: 1 / (1 + self.n_predictions)}

    @property
    def learning_order(self):
        return [call[0] for call in self.learn_calls]

    def get_learning_delays(self, start=0):
        """Return the age in predictions at which each row from index `start` was learned."""
        return [n_predictions - 1 - i for i, _, _, n_predictions in self.learn_calls if i >= start]
