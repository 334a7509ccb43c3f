"""A service on the loopback address, and a minimal HTTP client."""

import contextlib
import http.client
import json

from tests.runtime.forked_cli import fork_cli
from tests.runtime.helpers import build_cli_arguments

JSON_HEADERS = {"Content-Type": "application/json"}


class Service:
    def __init__(self, command):
        self.command = command
        self.port = int(command.wait_for_log(r"Ready.* at http://127.0.0.1:(\d+)")[1])

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def request(self, method, path, body=None, headers=None):
        with self.connect() as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
        return response

    def get(self, path, headers=None):
        return self.request("GET", path, headers=headers)

    def post(self, value, query="", headers=JSON_HEADERS):
        """Send `value` to /rows, and return the status code and the parsed body."""
        body = value if isinstance(value, bytes) else json.dumps(value, indent=1)
        response = self.request("POST", f"/rows{query}", body, headers)
        return response.status, json.loads(response.body)


@contextlib.contextmanager
def start_service(state_path, *options, **fork_options):
    arguments = build_cli_arguments(state_path, "--port", 0, *options, command="serve")
    with fork_cli(arguments, **fork_options) as command:
        yield Service(command)
