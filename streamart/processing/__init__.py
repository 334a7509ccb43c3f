"""The predict-and-learn loop that `evaluate`, `run`, `serve`, the brokers and Spark share."""

from streamart.processing.batches import EventBatch, ScheduledBatch
from streamart.processing.field_statistics import FieldStatistics
from streamart.processing.processor import StreamProcessor, UnknownIdError

__all__ = ["EventBatch", "FieldStatistics", "ScheduledBatch", "StreamProcessor", "UnknownIdError"]
