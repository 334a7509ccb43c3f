"""`streamart run` against librdkafka's mock cluster, which listens on the loopback address."""

import contextlib
import json
import signal

import pytest

from streamart.brokers import parse_addresses
from tests.brokers.crash_scenario import CRASH_POINTS, check_responses, generate_keyed_messages
from tests.runtime import helpers
from tests.runtime.forked_cli import fork_cli, wait_until
from tests.runtime.helpers import build_cli_arguments

kafka = pytest.importorskip("confluent_kafka")

import streamart.brokers.kafka  # noqa: E402
from streamart.brokers.kafka import KafkaSource, build_client_config  # noqa: E402


def start_mock_cluster():
    """Return a producer, which owns the cluster, and the cluster's host:port."""
    producer = kafka.Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = producer.list_topics(timeout=60).brokers.values()
    assert broker.host == "127.0.0.1"
    return producer, f"127.0.0.1:{broker.port}"


def reduce_batch_size():
    streamart.brokers.kafka._MAX_BATCH_MESSAGES = 40


def test_rows_are_learned_exactly_once_across_crashes(tmp_path):
    producer, servers = start_mock_cluster()
    state_path, messages = tmp_path / "state", generate_keyed_messages()
    assert len(producer.list_topics("rows", 60).topics["rows"].partitions) > 1
    for message in messages:
        producer.produce("rows", message, json.loads(message)["unit"])
    producer.flush(60)

    options = ["--source", f"kafka://{servers}/rows", "--replies", "replies"]
    arguments = build_cli_arguments(state_path, *options, *helpers.KEYED_CLI_OPTIONS)
    for crash_point in CRASH_POINTS:
        with fork_cli(arguments, crash_point=crash_point, setup_hook=reduce_batch_size) as command:
            assert command.wait() == -signal.SIGKILL, command.log

    consumer, responses = kafka.Consumer({"bootstrap.servers": servers, "group.id": "test"}), []
    partitions = producer.list_topics("replies", 60).topics["replies"].partitions
    consumer.assign(
        [kafka.TopicPartition("replies", n, kafka.OFFSET_BEGINNING) for n in partitions]
    )

    def has_all_responses():
        responses.extend(json.loads(message.value()) for message in consumer.consume(1000, 0.1))
        return len({response["seq"] for response in responses}) >= len(messages)

    with fork_cli(arguments) as command:
        wait_until(has_all_responses)
        assert command.stop() == 0
    consumer.close()

    _other_producer, other_servers = start_mock_cluster()
    arguments = build_cli_arguments(state_path, "--source", f"kafka://{other_servers}/rows")
    with fork_cli(arguments) as command:
        assert command.wait() == 1
        assert "not the cluster whose offsets" in command.log

    # Partitions interleave arbitrarily, but the order within a key is preserved.
    by_key = {
        key: iter([m for m in messages if json.loads(m)["unit"] == key]) for key in helpers.KEYS
    }
    keys = sorted({(response["seq"], response["key"]) for response in responses})
    check_responses(state_path, [next(by_key[key]) for _, key in keys], responses)


def test_messages_deleted_before_reading_are_logged():
    producer, servers = start_mock_cluster()
    for _ in range(20):  # The mock keeps the last 5 MB of a partition.
        producer.produce("rows", b" " * 500_000, partition=0)
        producer.flush(60)
    address, _ = parse_addresses(f"kafka://{servers}/rows", None)
    offsets, log = {"kafka rows": {"0": 1}}, []
    with contextlib.closing(KafkaSource(address, "test", offsets, log.append)) as source:
        events = []
        wait_until(lambda: events.extend(source.receive(0.1)) or offsets["kafka rows"]["0"] == 20)
    assert len(events) < 19
    assert f"up to {19 - len(events)} messages were deleted" in "".join(log)


def test_tls_and_credentials_map_to_client_config(tmp_path):
    (ca := tmp_path / "ca").touch()
    url = f"kafkas://plant:p%40ss@127.0.0.1,[::1]:1/rows?ca={ca}&sasl.mechanism=SCRAM-SHA-512"
    address, _ = parse_addresses(url, None)
    assert str(address) == "kafkas://127.0.0.1:9093,[::1]:1/rows"
    assert "p@ss" not in repr(address)
    assert build_client_config(address).items() >= {
        ("security.protocol", "sasl_ssl"),
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.username", "plant"),
        ("sasl.password", "p@ss"),
        ("ssl.ca.location", str(ca)),
    }
