"""MQTT 5 at QoS 1. paho's network thread maintains each connection, and reconnects."""

import contextlib
import queue
import socket
import threading
import zlib
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamart.brokers.addresses import Address, Log
from streamart.runtime import transport
from streamart.runtime.event_parser import to_single_line
from streamart.runtime.transport import EventSource, ResponseSink, ShutdownState, wait_until

_MAX_IN_FLIGHT_MESSAGES = 500  # unacknowledged, and so redelivered after a crash
_SESSION_NEVER_EXPIRES = 0xFFFFFFFF
_MAX_RECONNECT_DELAY_SECONDS = 10
_UNUSED_TOPIC = "streamart/never-subscribed"
# Server unavailable, Server busy, Quota exceeded, Connection rate exceeded
_RETRYABLE_REASON_CODES = (0x88, 0x89, 0x97, 0x9F)

type _Delivery = tuple[int, MQTTMessage]  # with the connection's generation


class _Connection:
    """A client that logs transient errors, and records a fatal one for `raise_if_failed`."""

    def __init__(self, address: Address, client_id: str, log: Log) -> None:
        self.address, self.log = address, log
        self.generation = 0  # the disconnect count; a packet id is valid in one generation
        self.fatal_error: str | None = None
        self.state_changed = threading.Event()
        self._is_disconnected = self._is_closing = False
        client = self.client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5, manual_ack=True
        )
        if address.username:
            client.username_pw_set(address.username, address.password)
        if address.uses_tls:
            options = address.options
            client.tls_set(options.get("ca"), options.get("cert"), options.get("key"))
        client.reconnect_delay_set(1, _MAX_RECONNECT_DELAY_SECONDS)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_connect_fail = lambda *_: self._mark_disconnected("unreachable, or TLS failed")
        client.on_socket_open = _set_tcp_nodelay

    def open(self, properties: Any = None, clean_start: bool = True) -> None:
        """Connect. The first attempt is synchronous, so that an invalid certificate raises."""
        arguments = {"clean_start": clean_start, "properties": properties}
        try:
            self.client.connect(*self.address.servers[0], **arguments)
        except ValueError as error:
            raise ValueError(f"{self.address}: {error}") from None
        except OSError as error:
            self._mark_disconnected(error.strerror or error)
            self.client.connect_async(*self.address.servers[0], **arguments)
        self.client.loop_start()

    def raise_if_failed(self) -> None:
        if self.fatal_error:
            raise ConnectionError(f"{self.address} refused {self.fatal_error}")

    def close(self) -> None:
        self._is_closing = True
        self.client.disconnect()
        self.client.loop_stop()

    def on_connected(self) -> None:
        """Handle a successful connection, in paho's thread."""

    def record_fatal_error(self, operation: str, reason: object) -> None:
        self.fatal_error = f"{operation}: {reason}"
        self.state_changed.set()

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: Any, _: Any) -> None:
        if not reason.is_failure:
            if self._is_disconnected:
                self.log(f"Reconnected to {self.address}")
            self._is_disconnected = False
            self.on_connected()
        elif reason.value not in _RETRYABLE_REASON_CODES:
            self.record_fatal_error("the connection", reason)

    def _on_disconnect(self, *_: Any) -> None:
        self.generation += 1
        self._mark_disconnected("the connection was lost")

    def _mark_disconnected(self, cause: object) -> None:
        if not (self._is_disconnected or self._is_closing or self.fatal_error):
            self.log(f"No connection to {self.address} ({cause}); retrying")
        self._is_disconnected = True


class MqttSource(_Connection, EventSource):
    """A persistent session, in which the broker stores each message until it is acknowledged."""

    may_redeliver = True

    def __init__(self, address: Address, run_name: str, shutdown: ShutdownState, log: Log) -> None:
        default_id = f"streamart-{run_name}-{zlib.crc32(address.topic.encode()):08x}"
        super().__init__(address, address.options.get("client_id", default_id), log)
        self._queue: queue.Queue[_Delivery] = queue.Queue(2 * _MAX_IN_FLIGHT_MESSAGES)
        self._unacknowledged: list[_Delivery] = []
        self._subscribed, self._unsubscribed = threading.Event(), threading.Event()
        self._is_draining = False
        self.client.on_message, self.client.on_subscribe = self._on_message, self._on_subscribe
        self.client.on_unsubscribe = lambda *_: self._unsubscribed.set()
        levels = address.topic.split("/")
        if "#" in levels[:-1] or any(len(name) > 1 and {"+", "#"} & set(name) for name in levels):
            raise ValueError(f"{address}: a wildcard must be an entire level, and # must be last")
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval = _SESSION_NEVER_EXPIRES
        properties.ReceiveMaximum = _MAX_IN_FLIGHT_MESSAGES
        self.open(properties, clean_start=False)
        # The broker stores no messages for the session until its first subscription.
        changed = self.state_changed
        wait_until(lambda: self._subscribed.is_set() or bool(self.fatal_error), changed, shutdown)
        if self.fatal_error:
            self.close()
            raise ValueError(f"{address} refused {self.fatal_error}")

    def on_connected(self) -> None:
        options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
        self.client.subscribe(self.address.topic, options=options)

    def receive(self, timeout: float) -> list[bytes]:
        self.raise_if_failed()
        self._unacknowledged = []
        with contextlib.suppress(queue.Empty):
            self._unacknowledged.append(self._queue.get(timeout=timeout))
            while len(self._unacknowledged) < _MAX_IN_FLIGHT_MESSAGES:
                self._unacknowledged.append(self._queue.get_nowait())
        return [to_single_line(bytes(message.payload)) for _, message in self._unacknowledged]

    def acknowledge(self) -> None:
        for generation, message in self._unacknowledged:
            if generation == self.generation:
                self.client.ack(message.mid, message.qos)

    def close(self) -> None:
        """Disconnect after a round trip, since a broker may drop unread packets on disconnect.

        It handles packets in order, so the UNSUBACK shows that it received all acknowledgments.
        """
        self._is_draining = True
        if self.client.is_connected():
            self.client.unsubscribe(_UNUSED_TOPIC)
            self._unsubscribed.wait(transport.GRACE_PERIOD_SECONDS)
        _Connection.close(self)

    def _on_subscribe(self, client: Client, userdata: Any, mid: int, reasons: Any, _: Any) -> None:
        if reasons[0].is_failure:
            self.record_fatal_error("the subscription", reasons[0])
        else:
            self._subscribed.set()
            self.state_changed.set()

    def _on_message(self, client: Client, userdata: Any, message: MQTTMessage) -> None:
        """Queue `message`. Blocking applies backpressure at QoS 0, which has no flow control."""
        while not self._is_draining:
            with contextlib.suppress(queue.Full):
                self._queue.put((self.generation, message), timeout=0.1)
                return


class MqttSink(_Connection, ResponseSink):
    """A publisher that waits for the broker to acknowledge each response."""

    confirms_delivery = True

    def __init__(self, address: Address, run_name: str, shutdown: ShutdownState, log: Log) -> None:
        client_id = address.options.get("client_id", f"streamart-{run_name}")
        super().__init__(address, f"{client_id}-replies", log)
        self._shutdown = shutdown
        self._n_published = self._n_confirmed = 0
        self.client.on_publish = self._on_publish
        self.open()

    def send(self, responses: list[bytes]) -> int:
        n_previous = self._n_published
        for start in range(0, len(responses), _MAX_IN_FLIGHT_MESSAGES):
            for response in responses[start : start + _MAX_IN_FLIGHT_MESSAGES]:
                self._n_published += 1
                self.client.publish(self.address.topic, response, qos=1)
            if not wait_until(self._are_all_confirmed, self.state_changed, self._shutdown):
                break
        return self._n_confirmed - n_previous

    def _are_all_confirmed(self) -> bool:
        self.raise_if_failed()
        return self._n_confirmed == self._n_published

    def _on_publish(self, client: Client, userdata: Any, mid: int, reason: Any, _: Any) -> None:
        if reason.is_failure:
            self.record_fatal_error("a response", reason)
            return
        self._n_confirmed += 1
        if self._n_confirmed == self._n_published:
            self.state_changed.set()


def _set_tcp_nodelay(client: Client, userdata: Any, connection: Any) -> None:
    """Disable Nagle's algorithm, which can delay a small packet by 40 ms."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
