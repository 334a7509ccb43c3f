"""A minimal classifier, to test the shared base classes independently of the real models."""

import numpy as np

from streamart.base import StreamClassifier
from streamart.core.compiled_classifier import CompiledClassifier
from streamart.jit import array, kernel, scalar


class CompiledNearestMean(CompiledClassifier):
    means = array(np.float64, "classes", "columns", fill=np.nan)
    support = array(np.float64, "classes")
    distances = array(np.float64, "classes", saved=False)
    n_searches = scalar(0, saved=False)

    @kernel
    def compute_distance(self, k):
        total = 0.0
        for i in range(self.scaler.n_active_columns):
            c = self.scaler.active_columns[i]
            difference = abs(self.scaler.clipped[c] - self.means[k, c])
            if self.row.nominal[c]:
                total += difference > 0
            elif difference > 0:
                total += difference / self.scaler.spread[c]
        return total

    @kernel
    def predict_class(self):
        self.n_searches += 1
        best = -1
        for k in range(self.n_classes):
            self.distances[k] = self.compute_distance(k)
            if best < 0 or self.distances[k] < self.distances[best]:
                best = k
        return best

    @kernel
    def compute_probabilities(self):
        total = 0.0
        for k in range(self.n_classes):
            self.probabilities[k] = np.exp(self.distances[self.best_class] - self.distances[k])
            total += self.probabilities[k]
        for k in range(self.n_classes):
            self.probabilities[k] /= total

    @kernel
    def is_full(self):
        return False

    @kernel
    def learn_class(self, label, weight):
        self.support[label] += weight
        for i in range(self.row.n_present):
            c = self.row.present_columns[i]
            value, mean = self.scaler.clipped[c], self.means[label, c]
            if np.isnan(mean) or self.row.nominal[c]:
                self.means[label, c] = value
            else:
                self.means[label, c] += weight / self.support[label] * (value - mean)
        self.scaler.update(self.row)

    def find_referenced_categories(self, codes):
        return np.isin(codes, self.means[:, self.row.nominal])


class NearestMean(StreamClassifier):
    """A classifier that predicts the class with the nearest mean."""

    def __init__(self, bounds=None, nominal_attributes=None):
        self.bounds = bounds
        self.nominal_attributes = nominal_attributes
        super().__init__()

    def _build_compiled_model(self):
        return CompiledNearestMean()
