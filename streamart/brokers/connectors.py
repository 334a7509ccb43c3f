"""The factory of broker sources and sinks, which imports the client libraries lazily."""

from typing import Any, NamedTuple

from streamart.brokers.addresses import Address, Log
from streamart.runtime.transport import EventSource, ResponseSink, ShutdownState


class ConnectorFactory(NamedTuple):
    """A factory for one run's connections. `run_name` must be stable across restarts."""

    run_name: str
    shutdown: ShutdownState
    log: Log

    def open_source(self, address: Address, offsets: dict[str, Any]) -> EventSource:
        if address.protocol == "mqtt":
            from streamart.brokers.mqtt import MqttSource

            return MqttSource(address, self.run_name, self.shutdown, self.log)
        from streamart.brokers.kafka import KafkaSource

        return KafkaSource(address, self.run_name, offsets, self.log)

    def open_sink(self, address: Address) -> ResponseSink:
        if address.protocol == "mqtt":
            from streamart.brokers.mqtt import MqttSink

            return MqttSink(address, self.run_name, self.shutdown, self.log)
        from streamart.brokers.kafka import KafkaSink

        return KafkaSink(address, self.shutdown, self.log)
