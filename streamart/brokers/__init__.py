"""MQTT and Kafka as a run's event source and response sink."""

from streamart.brokers.addresses import Address, parse_addresses
from streamart.brokers.connectors import ConnectorFactory

__all__ = ["Address", "ConnectorFactory", "parse_addresses"]
