"""Loads a state of format 1, which had one model, no `LateLabels` and a table of pending rows."""

from streamart.migrations import LegacyRunData, RunSnapshot
from streamart.runtime.keyed_processor import KeyedProcessor
from streamart.runtime.model_cache import NO_KEY
from streamart.runtime.store import Store


def read_snapshot(store: Store) -> RunSnapshot:
    """Read the tables of format 1, in which the model is a column of the checkpoint."""
    summary, model = store.read_checkpoint()
    journal, pending_records = store.read_records("journal"), store.read_records("waiting")
    return RunSnapshot(summary, {"model": model}, journal, pending_records)


def import_run(processor: KeyedProcessor, data: LegacyRunData) -> None:
    """Replay the journal on the template model, and then store the pending rows in its copy."""
    model, predictions = processor.model_cache.template_model, dict(data.sent_predictions)
    for step in data.steps:
        processor.counts.seq = step.seq
        if step.row_seq == step.seq:
            predictions[step.seq] = model.predict_one(step.x)
        if step.label is not None:
            model.learn_one(step.x, step.label)
            processor.metrics.update(step.label, predictions[step.row_seq], {})
    processor.counts.seq = data.last_seq
    key_model = processor.model_cache.get_or_create_model(NO_KEY)
    for id, (seq, x) in data.pending_rows.items():
        key_model.processor.process_event(x, None, id)
        key_model.statistics.legacy_predictions[id] = predictions[seq]
    processor.apply_settings(processor.settings)  # so that it uses `legacy_predictions`
