"""Builds the summary of a checkpoint, and recovers a processor from a store.

Models are saved at different times, but always together with a summary. So the events in the
journal before the summary are replayed only for the dirty keys, and the later ones for all keys.
"""

import dataclasses
from typing import Any

from streamart import storage
from streamart.metrics.running import RunningMetrics
from streamart.migrations import RunSnapshot, migrate
from streamart.processing import FieldStatistics
from streamart.runtime import legacy
from streamart.runtime.journal import JournalBlock, unpack_blocks
from streamart.runtime.key_model import KeyTotals
from streamart.runtime.keyed_processor import EventCounts, KeyedProcessor
from streamart.runtime.model_cache import NO_KEY, ModelCache
from streamart.runtime.settings import Settings
from streamart.runtime.store import CorruptStateError, Store
from streamart.storage.envelope import CorruptDataError
from streamart.version import __version__


def build_checkpoint_summary(processor: KeyedProcessor, offsets: dict[str, Any]) -> dict[str, Any]:
    return {
        "release": __version__,
        "settings": vars(processor.settings),
        "counts": dataclasses.asdict(processor.counts),
        "metrics": processor.metrics.to_dict(),
        "field_statistics": dataclasses.asdict(processor.field_statistics),
        "alarms": processor.monitor.alarms,
        "totals": processor.model_cache.saved_totals._asdict(),
        "dirty_keys": processor.model_cache.dirty_keys,
        "offsets": offsets,
    }


def read_snapshot(store: Store) -> RunSnapshot | None:
    """Return everything except the keys' models in the current format, or None for a new state."""
    if not (version := store.begin_read()):
        return None
    snapshot = legacy.read_snapshot(store) if version == 1 else store.read_snapshot()
    try:
        migrate(snapshot, version)
    except ValueError as error:
        raise CorruptStateError(error) from None
    return snapshot


def recover_run(snapshot: RunSnapshot, store: Store) -> tuple[KeyedProcessor, dict[str, Any]]:
    """Replay the journal, and return the processor and the latest offsets.

    Each event has the outcome that its response reported, also after an upgrade. A rejected event
    is stored empty, and an accepted event that this release rejects raises `ValueError`.
    """
    summary, artifacts, legacy_data = snapshot.summary, snapshot.artifacts, snapshot.legacy_data
    settings, offsets = Settings(**summary["settings"]), summary["offsets"]
    if missing := {"template", *(() if legacy_data else ["drift_detector"])} - artifacts.keys():
        raise CorruptStateError(f"its artifact {min(missing)!r} is missing")
    blocks, saved_seq = unpack_blocks(snapshot.journal), summary["counts"]["seq"]
    dirty_keys = summary["dirty_keys"]
    first_required_seq = min(dirty_keys.values(), default=saved_seq + 1)
    if (blocks[0].first_seq if blocks else saved_seq + 1) > first_required_seq:
        raise CorruptStateError("its journal has a gap")
    cache = ModelCache(storage.loads(artifacts["template"]))
    cache.saved_totals = KeyTotals(**summary["totals"])
    processor = KeyedProcessor(cache, settings)
    if not legacy_data:
        cache.store = store
        if settings.key is None:
            cache.get_or_create_model(NO_KEY)
    try:
        for block in blocks:
            if first_required_seq <= block.last_seq <= saved_seq:
                for seq, line, _, is_row, _, key in block.iter_entries():
                    if key in dirty_keys and seq >= dirty_keys[key]:
                        processor.replay_event(seq, line, is_row)
        # The summary already includes those events.
        processor.counts = EventCounts(**summary["counts"])
        processor.metrics = RunningMetrics.from_dict(summary["metrics"])
        processor.field_statistics = FieldStatistics(**summary["field_statistics"])
        processor.apply_settings(settings)
        if legacy_data:
            legacy.import_run(processor, legacy_data)
        else:
            processor.monitor.restore_artifacts(artifacts, summary["alarms"])
        for block in blocks:
            if block.last_seq > saved_seq:
                for seq, line, _, is_row, _, _ in block.iter_entries():
                    processor.replay_event(seq, line, is_row)
                record_last_label_time(processor, block)
                offsets = block.offsets
    except CorruptDataError:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"streamart {summary['release']} was stopped with a line in its journal that this "
            f"release rejects (line {processor.counts.seq}: {error}); run streamart "
            f"{summary['release']} on the state once, with no input, and then upgrade"
        ) from None
    return processor, offsets


def record_last_label_time(processor: KeyedProcessor, block: JournalBlock) -> None:
    """Use the timestamp of `block` if it has a label, since the processor reads no clock."""
    if processor.counts.last_label_seq >= block.first_seq:
        processor.counts.last_label_time = block.timestamp
