"""Kafka through librdkafka, which reconnects automatically. The run's state stores the offsets."""

import contextlib
import math
import time
from typing import Any

import confluent_kafka
from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition

from streamart.brokers.addresses import PASSWORD_VARIABLE, Address, Log
from streamart.encoding.json_parser import parse_json
from streamart.runtime import transport
from streamart.runtime.event_parser import to_single_line
from streamart.runtime.transport import GRACE_PERIOD_SECONDS, EventSource, ResponseSink

_MAX_BATCH_MESSAGES = 1000  # in one commit
_METADATA_INTERVAL_SECONDS = 30.0  # between checks for new partitions
_COMMIT_INTERVAL_SECONDS = 1.0  # between offset commits to the consumer group
_ERROR_LOG_INTERVAL_SECONDS = 60.0  # per error code
_TLS_KEYS = {"ca": "ssl.ca.location", "cert": "ssl.certificate.location", "key": "ssl.key.location"}
_OFFSET_OUT_OF_RANGE = KafkaError._AUTO_OFFSET_RESET  # noqa: SLF001
_AUTH_ERROR_CODES = (
    KafkaError._AUTHENTICATION,  # noqa: SLF001
    KafkaError.SASL_AUTHENTICATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


def build_client_config(address: Address) -> dict[str, Any]:
    """Return the librdkafka configuration for `address`. Unknown URL options are passed through."""
    config: dict[str, Any] = {"bootstrap.servers": address.hosts, "log_level": 0}
    config["security.protocol"] = "ssl" if address.uses_tls else "plaintext"
    if address.username:
        if not address.password:
            raise ValueError(f"{address} has a user name but no password; set {PASSWORD_VARIABLE}")
        config |= {
            "security.protocol": f"sasl_{config['security.protocol']}",
            "sasl.mechanism": "PLAIN",
            "sasl.username": address.username,
            "sasl.password": address.password,
        }
    return config | {_TLS_KEYS.get(name, name): v for name, v in address.options.items()}


class _Client:
    """The base of the source and the sink, with rate-limited error logging."""

    def __init__(self, address: Address, log: Log) -> None:
        self.address, self._log = address, log
        self._last_log_times: dict[int, float] = {}
        self._fatal_error: str | None = None

    def create_client(self, cls: Any, defaults: dict[str, Any], overrides: dict[str, Any]) -> Any:
        """Return a `Consumer` or `Producer`. URL options replace `defaults`, not `overrides`."""
        config = defaults | build_client_config(self.address) | overrides
        try:
            return cls(config | {"error_cb": self.handle_error})
        except KafkaException as error:
            cause = self._format_redacted_error(error.args[0])
            raise ValueError(f"{self.address}: {cause}") from None

    def handle_error(self, error: Any) -> None:
        now, cause = time.monotonic(), self._format_redacted_error(error)
        if error.fatal() or error.code() in _AUTH_ERROR_CODES:
            self._fatal_error = cause
        elif now >= self._last_log_times.get(error.code(), -math.inf) + _ERROR_LOG_INTERVAL_SECONDS:
            self._last_log_times[error.code()] = now
            self._log(f"Error from {self.address} ({cause}); retrying")

    def raise_if_failed(self) -> None:
        if self._fatal_error:
            raise ConnectionError(f"{self.address}: {self._fatal_error}")

    def _format_redacted_error(self, error: Any) -> str:
        text = str(error.str())
        return text.replace(self.address.password, "...") if self.address.password else text


class KafkaSource(_Client, EventSource):
    """A consumer of all partitions of a topic. It resumes from `offsets`, and updates them."""

    def __init__(self, address: Address, run_name: str, offsets: dict[str, Any], log: Log) -> None:
        super().__init__(address, log)
        self._partition_offsets: dict[str, int] = offsets.setdefault(f"kafka {address.topic}", {})
        self._run_offsets = offsets
        self._acknowledged_offsets: dict[str, int] = {}
        self._partitions: set[int] = set()
        self._next_metadata_time = self._next_commit_time = 0.0
        defaults = {"group.id": f"streamart-{run_name}", "queued.max.messages.kbytes": 16_384}
        defaults |= {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10}
        overrides = {"enable.auto.commit": False, "auto.offset.reset": "error"}
        self._consumer = self.create_client(confluent_kafka.Consumer, defaults, overrides)

    def receive(self, timeout: float) -> list[bytes]:
        self.raise_if_failed()
        if time.monotonic() >= self._next_metadata_time:
            self._assign_new_partitions()
        # `consume` alone would block for the entire timeout unless the batch fills.
        messages, events = [], []
        if (first := self._consumer.poll(timeout)) is not None:
            messages = [first, *self._consumer.consume(_MAX_BATCH_MESSAGES - 1, 0)]
        for message in messages:
            if (error := message.error()) and error.code() == _OFFSET_OUT_OF_RANGE:
                self._reset_to_earliest_offset(message.partition())
            elif error:
                self.handle_error(error)
            else:
                events.append(to_single_line(message.value() or b""))
                self._partition_offsets[str(message.partition())] = message.offset() + 1
        if time.monotonic() >= self._next_commit_time:
            self._commit_group_offsets()
        return events

    def acknowledge(self) -> None:
        self._acknowledged_offsets = dict(self._partition_offsets)

    def close(self) -> None:
        self._consumer.close()

    def _reset_to_earliest_offset(self, partition_id: int) -> None:
        """Resume a partition whose stored offset is out of range from its earliest message."""
        partition = TopicPartition(self.address.topic, partition_id)
        offset = self._partition_offsets.get(str(partition_id), 0)
        self._consumer.incremental_unassign([partition])
        self._partitions.discard(partition_id)
        self._next_metadata_time = 0.0
        with contextlib.suppress(KafkaException, TypeError):  # After a timeout, the error recurs.
            low, _ = self._consumer.get_watermark_offsets(partition, timeout=GRACE_PERIOD_SECONDS)
            self._partition_offsets[str(partition_id)] = low
            cause = "it was truncated or recreated"
            if low > offset:
                cause = f"up to {low - offset:,} messages were deleted before they were read"
            self._log(
                f"Partition {partition_id} of {self.address} has no offset {offset}: {cause}. "
                f"Resuming from its earliest offset, {low}."
            )

    def _assign_new_partitions(self) -> None:
        topic, offsets = self.address.topic, self._partition_offsets
        try:
            cluster = self._consumer.list_topics(topic, timeout=GRACE_PERIOD_SECONDS)
        except KafkaException as error:
            self.handle_error(error.args[0])
        else:
            expected_id = self._run_offsets.setdefault("kafka cluster", cluster.cluster_id)
            if cluster.cluster_id != expected_id:
                raise ConnectionError(
                    f"{self.address} is not the cluster whose offsets the state stores; create a "
                    "new state with --start-from"
                )
            metadata = cluster.topics[topic]
            if metadata.error:
                self.handle_error(metadata.error)
            if ids := metadata.partitions.keys() - self._partitions:
                self._partitions |= ids
                self._consumer.incremental_assign(
                    [TopicPartition(topic, i, offsets.get(str(i), OFFSET_BEGINNING)) for i in ids]
                )
        interval_seconds = _METADATA_INTERVAL_SECONDS if self._partitions else 1.0
        self._next_metadata_time = time.monotonic() + interval_seconds

    def _commit_group_offsets(self) -> None:
        """Commit the offsets, so that Kafka's tools can show the lag. They are never read back."""
        topic, acknowledged = self.address.topic, self._acknowledged_offsets
        self._acknowledged_offsets = {}
        self._next_commit_time = time.monotonic() + _COMMIT_INTERVAL_SECONDS
        if offsets := [TopicPartition(topic, int(i), offset) for i, offset in acknowledged.items()]:
            with contextlib.suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)


class KafkaSink(_Client, ResponseSink):
    """A producer. The message key is the event's key or else its id, which preserves order."""

    confirms_delivery = True

    def __init__(self, address: Address, shutdown: transport.ShutdownState, log: Log) -> None:
        super().__init__(address, log)
        self._shutdown = shutdown
        overrides = {"enable.idempotence": True, "on_delivery": self._on_delivery}
        overrides["message.timeout.ms"] = 0  # no timeout
        self._producer = self.create_client(confluent_kafka.Producer, {"linger.ms": 1}, overrides)

    def send(self, responses: list[bytes]) -> int:
        for start in range(0, len(responses), _MAX_BATCH_MESSAGES):
            for response in responses[start : start + _MAX_BATCH_MESSAGES]:
                fields = parse_json(response)
                value = fields.get("key", fields.get("id"))
                key = None if value is None else str(value).encode(errors="replace")
                try:
                    self._producer.produce(self.address.topic, response, key)
                except KafkaException as error:
                    self._on_delivery(error.args[0], None)
            was_signaled = self._shutdown.is_signaled
            while self._producer.flush(GRACE_PERIOD_SECONDS):
                self.raise_if_failed()
                if was_signaled:
                    return start
                was_signaled = self._shutdown.is_signaled
            self.raise_if_failed()
        return len(responses)

    def close(self) -> None:
        self._producer.purge()

    def _on_delivery(self, error: Any, message: Any) -> None:
        if error:
            self._fatal_error = f"a response was rejected: {self._format_redacted_error(error)}"
