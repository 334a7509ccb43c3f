"""The mixer's inputs, and its choice between immediate and delayed labels."""

import numpy as np

from streamart.core.prediction_cache import NO_CACHE_SLOT, PredictionCache
from streamart.jit import Array, State, array, child, kernel, scalar
from streamart.kernels.gradients import LN2, UNDERFLOW_EPSILON, log2
from streamart.kernels.simd import LANES, arange_f32, broadcast_f32, load, store, where
from streamart.streamartmap.expert_outputs import MIXED_OUTPUT_INDEX, ExpertOutputs
from streamart.streamartmap.mixing.kalman_mixer import PRIOR_LANE
from streamart.streamartmap.mixing.legacy_mixer import LegacyMixer
from streamart.streamartmap.mixing.mixer_group import N_MIXERS, MixerGroup

# A floor is added to a probability before its logarithm, so that no expert can exclude a class.
# It is a fraction of the class prior, so that it does not mask a rare class.
FLOOR_PRIOR_FRACTION, MAX_PROBABILITY_FLOOR = 0.05, 0.002
CLASS_COUNT_DECAY = 0.9998  # a window of about 5,000 rows for the class priors
ABSENCE_THRESHOLD_ROWS = 1000.0  # after which an absent class is increasingly treated as forgotten
MAX_SAMPLE_WEIGHT = 20.0

CACHE_ENTRY_WIDTH = LANES + N_MIXERS
"""The values cached per class: the lanes of `inputs`, then each Kalman mixer's probability."""


class Mixer(State):
    """A mixer group for immediate labels, and another for delayed labels.

    `immediate` learns from the outputs just before a row is learned. These overrate short-term
    experts, so it falls back to its slow mixer if a delay is detected. `delayed` needs no
    detector, since it learns from the outputs that were cached when the row arrived.
    """

    immediate: MixerGroup = child(MixerGroup)
    delayed: MixerGroup = child(MixerGroup)
    legacy: LegacyMixer = child(LegacyMixer)

    is_initialized: bool = scalar(False)
    is_delayed: bool = scalar(False)  # whether the last label was delayed
    class_counts: Array = array(np.float32, "classes")  # with exponential decay
    rows_since_seen: Array = array(np.float32, "classes")

    label_probabilities: Array = array(np.float32, N_MIXERS, saved=False)
    fallback_probabilities: Array = array(np.float32, "classes", saved=False)
    expert_probabilities: Array = array(np.float32, "classes", LANES, saved=False)
    inputs: Array = array(np.float32, "classes", LANES, saved=False)

    def configure_groups(self, initial_weights: Array, last_label_index: int) -> None:
        """Configure both groups, and initialize their weights unless they were loaded."""
        self.immediate.configure_mixers(initial_weights, last_label_index)
        self.delayed.configure_mixers(initial_weights, last_label_index)
        if not self.is_initialized:
            self.immediate.initialize_weights(initial_weights, np.ones_like(initial_weights))
            self.delayed.initialize_weights(initial_weights, initial_weights)
            self.is_initialized = True

    @kernel
    def compute_output_weights(self, weights: Array) -> None:
        """Overwrite `weights` with each output's mean weight in the active group."""
        group = self.get_active_group()
        group.update_group_weights(0.0)
        mean = broadcast_f32(0)
        for mixer in group.child_structs:
            mean += load(mixer.weights, 0) * mixer.group_weight
        store(weights, 0, mean)

    @kernel
    def get_active_group(self) -> MixerGroup:
        return self.delayed if self.is_delayed else self.immediate

    @kernel
    def compute_inputs(self, outputs: ExpertOutputs, long_index: int, flat_index: int) -> None:
        """Set `inputs[class, output]` to log(probability / prior), or to 0 if it is suspended.

        Most experts forget an absent class, so all outputs include a fallback probability for it:
        the product of the two long-term outputs.
        """
        raw, adjusted = outputs.probabilities, self.expert_probabilities
        fallback, n_classes = self.fallback_probabilities, outputs.n_classes
        remainder, total_count = 1.0, 0.0
        for k in range(n_classes):
            absence = min(max(self.rows_since_seen[k] * (1 / ABSENCE_THRESHOLD_ROWS) - 1, 0), 1)
            fallback[k] = absence * raw[flat_index, k] * raw[long_index, k]
            remainder -= fallback[k]
            total_count += self.class_counts[k] + 1
        for i in range(outputs.n_outputs):
            for k in range(n_classes):
                adjusted[k, i] = raw[i, k] * np.float32(remainder) + fallback[k]
        lanes, suspended_periods = arange_f32(0), load(outputs.scheduler.suspended_periods, 0)
        is_active = (lanes < outputs.n_outputs) & (suspended_periods == 0)
        for k in range(n_classes):
            prior = (self.class_counts[k] + 1) / total_count
            floor = min(FLOOR_PRIOR_FRACTION * prior, MAX_PROBABILITY_FLOOR)
            ratio = where(is_active, (load(adjusted, k, 0) + floor) * (1 / prior), 1)
            store(self.inputs, (k, 0), LN2 * log2(where(lanes == PRIOR_LANE, prior, ratio)))

    @kernel
    def mix_outputs(self, outputs: ExpertOutputs, delay_probability: float) -> None:
        """After `compute_inputs`, overwrite `outputs.probabilities[MIXED_OUTPUT_INDEX]`."""
        group, legacy = self.get_active_group(), self.legacy
        group.predict(self.inputs, outputs.n_classes)
        group.update_group_weights(delay_probability)
        legacy_weight = legacy.mixture_weight
        if legacy_weight:
            legacy.predict(self.expert_probabilities, outputs.n_classes, delay_probability)
        for k in range(0, outputs.n_classes, LANES):
            mean = broadcast_f32(0)
            for mixer in group.child_structs:
                mean += load(mixer.probabilities, 0, k) * mixer.group_weight
            if legacy_weight:
                mean = mean * (1 - legacy_weight) + load(legacy.probabilities, 0, k) * legacy_weight
            store(outputs.probabilities, (MIXED_OUTPUT_INDEX, k), mean)

    @kernel
    def cache_outputs(self, cache: PredictionCache, slot: int, n_classes: int) -> None:
        """Store `inputs` and the Kalman mixers' probabilities in `cache.expert_outputs[slot]`."""
        group, cached = self.get_active_group(), cache.expert_outputs
        for k in range(n_classes):
            store(cached, (slot, k, 0), load(self.inputs, k, 0))
            for i, mixer in enumerate(group.child_structs):
                cached[slot, k, LANES + i] = mixer.probabilities[0, k]

    @kernel
    def learn(self, outputs: ExpertOutputs, cache: PredictionCache, slot: int) -> None:
        """Learn from the inputs cached in `slot`, or from the current ones if NO_CACHE_SLOT."""
        label, inputs, n_classes = outputs.label, self.inputs, outputs.n_classes
        was_delayed, self.is_delayed = self.is_delayed, slot != NO_CACHE_SLOT
        group = self.get_active_group()
        if self.is_delayed:
            n_classes = cache.n_outputs[slot] if cache.predicted_stratum[slot] >= 0 else 0
            for k in range(n_classes):
                store(inputs, (k, 0), load(cache.expert_outputs, slot, k, 0))
        if label < n_classes:
            if self.is_delayed or was_delayed:
                group.predict(inputs, n_classes)
            for i, mixer in enumerate(group.child_structs):
                self.label_probabilities[i] = mixer.probabilities[0, label]
                if self.is_delayed:
                    self.label_probabilities[i] = cache.expert_outputs[slot, label, LANES + i]
            group.update_log_likelihoods(self.label_probabilities)
            group.learn(inputs, n_classes, label, min(outputs.weight, MAX_SAMPLE_WEIGHT))
        self.legacy.decay_weight()
        for k in range(0, outputs.n_classes, LANES):
            is_label, is_class = arange_f32(k) == label, arange_f32(k) < outputs.n_classes
            ages = load(self.rows_since_seen, k) + where(is_class, broadcast_f32(1), 0)
            store(self.rows_since_seen, k, where(is_label, 0, ages))
            one_hot = where(is_label, broadcast_f32(1), UNDERFLOW_EPSILON)
            store(self.class_counts, k, load(self.class_counts, k) * CLASS_COUNT_DECAY + one_hot)
