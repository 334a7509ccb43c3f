"""The predictions that a model made for rows whose targets have not arrived yet."""

from typing import override

import numpy as np

from streamart.jit import Array, State, array, kernel

NO_CACHE_SLOT = -1


class PredictionCache(State):
    """A slot for each pending row. The dimension "output_width" covers the model's outputs."""

    predictions: Array = array(np.float64, "slots", fill=np.nan)  # as returned to the caller
    predicted_stratum: Array = array(np.int32, "slots")  # before costs; -1 without a prediction
    n_outputs: Array = array(np.int32, "slots")  # that the model had at the time
    n_stored_outputs: Array = array(np.int32, "slots")  # the same, or 0 if none were requested
    novelty_distance: Array = array(np.float32, "slots")
    outputs: Array = array(np.float64, "slots", "output_width")
    expert_outputs: Array = array(np.float32, "slots", "output_width", "cached_outputs")

    @kernel
    def store_prediction(self, slot: int, prediction: float, n_outputs: int) -> None:
        """Overwrite `slot` with a prediction that has no stratum and no stored outputs yet."""
        self.predictions[slot], self.predicted_stratum[slot] = prediction, -1
        self.n_outputs[slot], self.n_stored_outputs[slot] = n_outputs, 0

    @kernel
    def store_outputs(self, slot: int, outputs: Array, row: int) -> None:
        """Copy `outputs[row]` to `slot`, after `store_prediction`."""
        self.n_stored_outputs[slot] = self.n_outputs[slot]
        for k in range(self.n_outputs[slot]):
            self.outputs[slot, k] = outputs[row, k]

    @override
    def validate_restored_state(self) -> None:
        if ((self.n_outputs < 0) | (self.n_outputs > self.sizes["output_width"])).any():
            raise ValueError("n_outputs of a cached prediction is out of range")
