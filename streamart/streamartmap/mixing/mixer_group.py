"""Three Kalman mixers, averaged by their discounted likelihoods."""

import math

import numpy as np

from streamart.jit import Array, State, child, kernel
from streamart.streamartmap.mixing.kalman_mixer import PRIOR_LANE, KalmanMixer

SLOW_PRIOR_VARIANCE, SLOW_PROCESS_NOISE = 0.004, 1e-7  # converges over tens of thousands of rows
FAST_PRIOR_VARIANCE, FAST_PROCESS_NOISE = 0.05, 1.5e-5  # tracks the last few hundred rows
# These are small, so that one long run of a class does not make that mixer overconfident.
PERSISTENCE_PRIOR_VARIANCE, PERSISTENCE_PROCESS_NOISE = 1e-4, 1e-9
INITIAL_PERSISTENCE_WEIGHT = 0.4  # gives the last label a probability of 0.9, with two classes
INVERSE_TEMPERATURE = 0.3  # below 1, since consecutive rows are not independent
LIKELIHOOD_DECAY = 0.9995
MIN_LOG_LIKELIHOOD = -40.0  # so that a mixer can overtake the best within a few dozen errors
# The persistence mixer must win over the entire stream, since any long run favors it temporarily.
INITIAL_PERSISTENCE_LOG_LIKELIHOOD, MIN_PERSISTENCE_LOG_LIKELIHOOD = -20.0, -400.0
MIN_PROBABILITY = 1e-6
N_MIXERS = 3


class MixerGroup(State):
    """A `slow` mixer of the stable outputs, a `fast` one of all outputs, and a `persistence` one.

    `fast` tracks drift. `persistence` repeats the last label, for streams of a few long runs, where
    the others lack data. With delayed labels, a fit to the latest run is weak evidence, so each
    likelihood uses the prediction that the row received on arrival.
    """

    slow: KalmanMixer = child(KalmanMixer)
    fast: KalmanMixer = child(KalmanMixer)
    persistence: KalmanMixer = child(KalmanMixer)

    def configure_mixers(self, initial_weights: Array, last_label_index: int) -> None:
        """Set each filter's noise model. `slow` omits the outputs whose initial weight is 0."""
        is_stable, n_inputs = np.append(initial_weights > 0, True), len(initial_weights) + 1
        self.slow.configure_filter(SLOW_PRIOR_VARIANCE * is_stable, SLOW_PROCESS_NOISE)
        self.fast.configure_filter(np.full(n_inputs, FAST_PRIOR_VARIANCE), FAST_PROCESS_NOISE)
        variances = PERSISTENCE_PRIOR_VARIANCE * (np.arange(n_inputs) == last_label_index)
        self.persistence.configure_filter(variances, PERSISTENCE_PROCESS_NOISE)
        for mixer in (self.slow, self.fast):
            mixer.likelihood_decay, mixer.min_log_likelihood = LIKELIHOOD_DECAY, MIN_LOG_LIKELIHOOD
        self.persistence.min_log_likelihood = MIN_PERSISTENCE_LOG_LIKELIHOOD

    def initialize_weights(self, slow_weights: Array, fast_weights: Array) -> None:
        """Initialize the mixers, with `slow_weights` and `fast_weights` normalized to sum to 1."""
        self.slow.initialize_state(slow_weights / slow_weights.sum(), 0.0)
        self.fast.initialize_state(fast_weights / fast_weights.sum(), 0.0)
        mixer = self.persistence
        weights = INITIAL_PERSISTENCE_WEIGHT * (mixer.prior_variances[: len(slow_weights)] > 0)
        mixer.initialize_state(weights, INITIAL_PERSISTENCE_LOG_LIKELIHOOD)
        mixer.weights[PRIOR_LANE] = INITIAL_PERSISTENCE_WEIGHT - 1  # The class priors cancel.

    @kernel
    def predict(self, inputs: Array, n_classes: int) -> None:
        for mixer in self.child_structs:
            mixer.predict(inputs, n_classes)

    @kernel
    def update_group_weights(self, delay_probability: float) -> None:
        """Weight the mixers by likelihood, and move a fraction `delay_probability` to `slow`."""
        total = 0.0
        for mixer in self.child_structs:
            score = mixer.log_likelihood
            mixer.group_weight = math.exp(INVERSE_TEMPERATURE * score) if score else 1.0
            total += mixer.group_weight
        for mixer in self.child_structs:
            mixer.group_weight *= (1 - delay_probability) / total
        self.slow.group_weight += delay_probability

    @kernel
    def update_log_likelihoods(self, label_probabilities: Array) -> None:
        """Add the log of each mixer's probability for the true class, and subtract the maximum."""
        best = -math.inf
        for i, mixer in enumerate(self.child_structs):
            log_probability = math.log(label_probabilities[i] + MIN_PROBABILITY)
            mixer.log_likelihood = mixer.likelihood_decay * mixer.log_likelihood + log_probability
            best = max(best, mixer.log_likelihood)
        for mixer in self.child_structs:
            mixer.log_likelihood = max(mixer.log_likelihood - best, mixer.min_log_likelihood)

    @kernel
    def learn(self, inputs: Array, n_classes: int, label: int, weight: float) -> None:
        for mixer in self.child_structs:
            mixer.learn(inputs, n_classes, label, weight)
