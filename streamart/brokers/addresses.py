"""The URLs of --source and --replies. Errors never quote a URL, which may contain secrets."""

import dataclasses
import importlib.util
import os
import re
import urllib.parse
from collections.abc import Callable

type Log = Callable[[str], None]

USERNAME_VARIABLE = "STREAMART_BROKER_USERNAME"
PASSWORD_VARIABLE = "STREAMART_BROKER_PASSWORD"
TLS_FILE_OPTIONS = ("ca", "cert", "key")  # CA certificates, client certificate, private key

_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883, "kafka": 9092, "kafkas": 9093}
_HOST_LIST_PATTERN = re.compile(r"://(?:[^/?]*@)?([^/?]*)")  # after any credentials
_CLIENT_LIBRARIES = {"mqtt": ("paho", "paho-mqtt"), "kafka": ("confluent_kafka", "confluent-kafka")}


@dataclasses.dataclass(frozen=True)
class Address:
    """A topic at a broker. `str` and `repr` omit the credentials and the options."""

    scheme: str
    servers: tuple[tuple[str, int], ...]
    topic: str
    username: str | None = dataclasses.field(repr=False)
    password: str | None = dataclasses.field(repr=False)
    options: dict[str, str] = dataclasses.field(repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.hosts}/{self.topic}"

    @property
    def protocol(self) -> str:
        return self.scheme.removesuffix("s")

    @property
    def uses_tls(self) -> bool:
        return self.scheme != self.protocol

    @property
    def hosts(self) -> str:
        return ",".join(f"[{h}]:{port}" if ":" in h else f"{h}:{port}" for h, port in self.servers)


def parse_addresses(
    source_url: str | None, sink_url: str | None
) -> tuple[Address | None, Address | None]:
    """Return the source and sink addresses, with None for standard input or output.

    `sink_url` may be just a topic, at the source's broker.
    """
    source = None if source_url is None else _parse_address("--source", source_url)
    if sink_url is None:
        return source, None
    if "://" in sink_url:
        sink = _parse_address("--replies", sink_url)
    elif source and sink_url:
        sink = dataclasses.replace(source, topic=sink_url)
    else:
        raise ValueError("--replies needs a full URL, or a topic and a --source")
    if sink.protocol == "mqtt" and {"+", "#"} & set(sink.topic):
        raise ValueError("--replies needs one topic, with no wildcard")
    if source and (source.protocol, source.servers) == (sink.protocol, sink.servers):
        _check_topics_disjoint(source, sink)
    return source, sink


def _check_topics_disjoint(source: Address, sink: Address) -> None:
    is_match = source.topic == sink.topic
    if source.protocol == "mqtt":
        from paho.mqtt.client import topic_matches_sub

        is_match = topic_matches_sub(source.topic, sink.topic)
    if is_match:
        raise ValueError("--replies matches the --source topic, which would cause a feedback loop")


def _parse_address(option: str, text: str) -> Address:
    scheme = text.partition("://")[0].lower()
    if scheme not in _DEFAULT_PORTS or not (host_list := _HOST_LIST_PATTERN.search(text)):
        prefixes = ", ".join(f"{name}://" for name in _DEFAULT_PORTS)
        raise ValueError(f"{option} must start with one of {prefixes}")
    # urlsplit rejects a host list that contains an IPv6 address, so each host is parsed separately.
    without_hosts = text[: host_list.start(1)] + text[host_list.end(1) :]
    try:
        url = urllib.parse.urlsplit(without_hosts, allow_fragments=False)  # "#" is MQTT's wildcard
        hosts = [urllib.parse.urlsplit(f"//{host}") for host in host_list[1].split(",")]
        servers = tuple((h.hostname or "", h.port or _DEFAULT_PORTS[scheme]) for h in hosts)
    except ValueError:
        servers = ()
    if not servers or not all(host for host, _ in servers) or "@" in url.path + url.query:
        raise ValueError(
            f"{option} must be {scheme}://HOST[:PORT]/TOPIC, with any / ? or @ inside a component "
            "encoded as %2F %3F or %40"
        )
    username = urllib.parse.unquote(url.username or "") or os.environ.get(USERNAME_VARIABLE)
    password = urllib.parse.unquote(url.password or "") or os.environ.get(PASSWORD_VARIABLE)
    topic, options = urllib.parse.unquote(url.path[1:]), dict(urllib.parse.parse_qsl(url.query))
    address = Address(scheme, servers, topic, username, password, options)
    _validate_address(option, address)
    return address


def _validate_address(option: str, address: Address) -> None:
    if not address.topic:
        raise ValueError(f"{option} needs a topic after the host, as in {address}rows")
    if address.password and not address.username:
        raise ValueError(f"{option} has a password but no user name; set {USERNAME_VARIABLE}")
    for name in TLS_FILE_OPTIONS:
        if name in address.options and not address.uses_tls:
            raise ValueError(f"{option} has {name}=, which is for TLS; use {address.protocol}s://")
        if name in address.options and not os.path.isfile(address.options[name]):
            raise ValueError(f"{option}: {name}= does not name a file")
    unknown = address.options.keys() - {*TLS_FILE_OPTIONS, "client_id"}
    if address.protocol == "mqtt" and (unknown or len(address.servers) > 1):
        raise ValueError(f"{option} takes one host, and the options ca, cert, key, client_id")
    module, library = _CLIENT_LIBRARIES[address.protocol]
    if importlib.util.find_spec(module) is None:
        command = f'pip install ".[{address.protocol}]"'
        raise ValueError(f"{option} needs {library}. In a clone of streamart, run: {command}")
