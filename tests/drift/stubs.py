"""Stub classifiers for the evaluation tests."""

from river import base


class PassthroughClassifier(base.Classifier):
    """Returns the features of a row as its class probabilities."""

    def learn_one(self, x, y):
        pass

    def predict_proba_one(self, x):
        return x


class RecordingClassifier(base.Classifier):
    """Records the learned rows, and predicts the last label."""

    def __init__(self):
        self.rows = []

    def learn_one(self, x, y):
        self.rows.append((x, y))

    def predict_one(self, x):
        return self.rows[-1][1] if self.rows else None
