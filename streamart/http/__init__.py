"""`streamart serve`: an HTTP interface to a run.

A request passes from `server` through `auth` to `app` or `rows`. `batcher` queues its events and
commits them together with those of concurrent requests.
"""

from streamart.http.auth import TOKEN_VARIABLE
from streamart.http.server import create_listener, serve

__all__ = ["TOKEN_VARIABLE", "create_listener", "serve"]
