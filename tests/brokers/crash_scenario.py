"""The input and the final checks of the crash tests."""

import json

from tests.runtime import helpers
from tests.runtime.helpers import (
    collect_responses,
    create_processor,
    snapshot_processor,
    snapshot_saved_state,
)

CRASH_POINTS = [("after", 90), ("before", 200), ("after", 333), ("before", 420)]


def generate_keyed_messages():
    """Return valid multi-line JSON messages with keys and queued labels."""
    events = helpers.generate_keyed_events(400)
    responses = collect_responses(create_processor(**helpers.KEYED_SETTINGS), events)
    pairs = zip(events, responses, strict=True)
    return [json.dumps(json.loads(x), indent=1).encode() for x, r in pairs if "error" not in r]


def check_responses(state_path, messages, responses):
    """Check in-order, exactly-once learning, and at-least-once delivery of identical responses."""
    reference = create_processor(**helpers.KEYED_SETTINGS)
    expected = collect_responses(reference, messages)
    assert {response["seq"] for response in responses} == set(range(1, len(messages) + 1))
    assert responses == [expected[response["seq"] - 1] for response in responses]
    assert snapshot_saved_state(state_path, helpers.KEYS) == snapshot_processor(
        reference, helpers.KEYS
    )
    assert reference.model_cache.totals.held > 0
