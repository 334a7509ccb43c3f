"""URL validation, which makes no connection."""

import pytest

from streamart.brokers import parse_addresses

pytest.importorskip("paho.mqtt")
pytest.importorskip("confluent_kafka")


@pytest.mark.parametrize(
    ("source_url", "sink_url", "message"),
    [
        ("me:secret@127.0.0.1/rows", None, "must start with one of mqtt://"),
        ("mqtt://me:secret@127.0.0.1", None, "needs a topic"),
        ("mqtt://me:secret@127.0.0.1:port/rows", None, r"HOST\[:PORT\]/TOPIC"),
        ("mqtt://me:12/secret@127.0.0.1/rows", None, "%2F"),
        ("mqtt://:secret@127.0.0.1/rows", None, "no user name"),
        ("mqtt://127.0.0.1/rows?password=secret", None, "the options ca, cert"),
        ("mqtt://127.0.0.1/rows?ca=secret", None, "use mqtts://"),
        ("kafkas://127.0.0.1/rows?key=secret", None, "does not name a file"),
        ("mqtt://127.0.0.1/#", "replies", "feedback loop"),
        ("kafka://127.0.0.1/rows", "kafka://127.0.0.1:9092/rows", "feedback loop"),
        ("mqtt://127.0.0.1/rows", "replies/+", "no wildcard"),
        (None, "replies", "needs a full URL"),
    ],
)
def test_invalid_url_is_rejected_without_leaking_secret(source_url, sink_url, message):
    with pytest.raises(ValueError, match=message) as error:
        parse_addresses(source_url, sink_url)
    assert "secret" not in str(error.value)
