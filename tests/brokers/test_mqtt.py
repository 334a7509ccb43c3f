"""`streamart run` against a real mosquitto, on the loopback address."""

import contextlib
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest

import streamart
from tests.brokers.crash_scenario import CRASH_POINTS, check_responses, generate_keyed_messages
from tests.runtime import helpers
from tests.runtime.forked_cli import fork_cli, wait_until
from tests.runtime.helpers import build_cli_arguments, read_run_summary

mqtt = pytest.importorskip("paho.mqtt.client")
MOSQUITTO = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
pytestmark = pytest.mark.skipif(not MOSQUITTO, reason="needs a broker: apt-get install mosquitto")


class Broker:
    """A mosquitto with persistent sessions, and a client that collects the responses."""

    def __init__(self, directory):
        self.directory, self.responses, self.process = directory, [], None
        with (
            socket.create_server(("127.0.0.1", 0)) as listener,
            socket.create_server(("127.0.0.1", 0)) as tls_listener,
        ):
            self.port, self.tls_port = listener.getsockname()[1], tls_listener.getsockname()[1]
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "test", clean_session=False)
        self.client.on_message = lambda *args: self.responses.append(json.loads(args[2].payload))
        self.client.reconnect_delay_set(0.05, 0.05)

    def start(self, extra_config=""):
        (self.directory / "broker.conf").write_text(
            f"per_listener_settings true\nuser {getpass.getuser()}\nlog_dest none\n"
            f"persistence true\npersistence_location {self.directory}/\nmax_queued_messages 0\n"
            f"set_tcp_nodelay true\nlistener {self.port} 127.0.0.1\nallow_anonymous true\n"
            + extra_config
        )
        is_first_start = self.process is None
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.directory / "broker.conf"])
        if is_first_start:
            self.client.connect_async("127.0.0.1", self.port)
            self.client.loop_start()
        wait_until(self.client.is_connected)
        self.client.subscribe("replies", 1)

    def stop(self):
        self.process.terminate()
        self.process.wait()
        wait_until(lambda: not self.client.is_connected())

    def publish(self, messages, retain=False):
        for info in [self.client.publish("rows/a", message, 1, retain) for message in messages]:
            info.wait_for_publish(60)

    @contextlib.contextmanager
    def start_run(self, *options, url=None, **fork_options):
        url = url or f"mqtt://127.0.0.1:{self.port}/rows/#"
        options = ["--source", url, "--replies", "replies", *options]
        with fork_cli(
            build_cli_arguments(self.directory / "state", *options), **fork_options
        ) as command:
            yield command


@pytest.fixture
def broker(tmp_path):
    broker = Broker(tmp_path)
    yield broker
    broker.client.disconnect()
    broker.client.loop_stop()
    broker.process.kill()
    broker.process.wait()


def test_rows_are_learned_exactly_once_across_crashes_and_broker_restart(broker):
    messages = generate_keyed_messages()
    broker.start()
    with broker.start_run(*helpers.KEYED_CLI_OPTIONS) as command:
        command.wait_for_log("Ready")
    n_published = 0
    for phase, seq in CRASH_POINTS:
        broker.publish(messages[n_published:seq])
        n_published = seq
        with broker.start_run(crash_point=(phase, seq)) as command:
            assert command.wait() == -signal.SIGKILL, command.log
    with broker.start_run() as command:
        command.wait_for_log("Ready")
        broker.publish(messages[seq : seq + 50])
        broker.stop()
        broker.start()
        broker.publish(messages[seq + 50 :])
        wait_until(lambda: len({response["seq"] for response in broker.responses}) >= len(messages))
        assert command.stop() == 0
        assert "No connection to" in command.log
    check_responses(broker.directory / "state", messages, broker.responses)


def test_clean_restarts_learn_retained_rows_and_rows_without_ids_once(broker):
    row = json.dumps({"a": 1, "y": "x"})
    broker.start()
    broker.publish([row], retain=True)
    for n_events in (1, 1001, 2001):
        with broker.start_run("--model", "FuzzyARTMAP") as command:
            command.wait_for_log("Ready")
            wait_until(lambda n=n_events: len(broker.responses) >= n)
            broker.publish([row] * 1000 * (n_events < 2001))
            assert command.stop() == 0
    wait_until(lambda: len(broker.responses) >= read_run_summary(broker.directory / "state")["seq"])
    assert [response["seq"] for response in broker.responses] == list(range(1, 2002))
    assert streamart.load(broker.directory / "state").n_learned == 2001


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to create a certificate")
def test_tls_credentials_are_verified_and_never_stored_or_logged(broker, tmp_path):
    secret, cert, key, password_file = "dummy-secret", *(tmp_path / name for name in "cku")
    openssl = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([*openssl.split(), *options], check=True, capture_output=True)
    subprocess.run(["mosquitto_passwd", "-b", "-c", password_file, "plant", secret], check=True)
    location = f"127.0.0.1:{broker.tls_port}/rows/a"
    broker.start(
        f"listener {broker.tls_port} 127.0.0.1\n"
        f"certfile {cert}\nkeyfile {key}\npassword_file {password_file}\n"
    )
    for url, message in [
        (f"mqtts://plant:{secret}@{location}", "certificate verify failed"),
        (f"mqtts://plant:{secret}x@{location}?ca={cert}", "refused the connection"),
    ]:
        with broker.start_run(url=url) as command:
            assert command.wait() == 2
            assert message in command.log
            assert secret not in command.log
    environment = {"STREAMART_BROKER_PASSWORD": secret}
    with broker.start_run(
        url=f"mqtts://plant@{location}?ca={cert}", environment=environment
    ) as command:
        command.wait_for_log("Ready")
        broker.publish(['{"a": 1}'])
        wait_until(lambda: broker.responses)
        assert command.stop() == 0
        assert secret not in command.log
    assert secret.encode() not in (tmp_path / "state").read_bytes()
