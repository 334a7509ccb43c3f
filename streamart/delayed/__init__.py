"""Delayed labels.

`LateLabels` passes each row and label to a `StepExecutor`. Its `LabelScheduler` stores the rows in
a `PendingRowBuffer` and queues prediction and learning steps, which the executor runs on the model.
"""

from streamart.delayed.batch_executor import Outcomes
from streamart.delayed.wrapper import Labelled, LateLabels

__all__ = ["Labelled", "LateLabels", "Outcomes"]
