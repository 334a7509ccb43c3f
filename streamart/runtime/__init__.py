"""The durable runtime of `streamart run` and `streamart serve`.

An event, which is one line of JSON, comes from `loop` or from the HTTP service to a `Run`. That
passes it to the `KeyedProcessor`, commits it to the `Store`, and only then returns the response.
"""

from streamart.runtime.keyed_processor import KeyedProcessor
from streamart.runtime.run import ErrorResponse, Run, open_state
from streamart.runtime.settings import ResponseOptions, Settings

__all__ = ["ErrorResponse", "KeyedProcessor", "ResponseOptions", "Run", "Settings", "open_state"]
