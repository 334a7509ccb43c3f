"""The service's resource limits. A request that exceeds one is rejected immediately."""

MAX_BODY_BYTES = 8 << 20
MAX_REQUEST_EVENTS = 10_000
MAX_QUEUED_BYTES = 64 << 20  # over all requests that are being read or are queued
MAX_QUEUED_EVENTS = 50_000
MAX_CONNECTIONS = 900  # below the common limit of 1,024 file descriptors
BODY_TIMEOUT_SECONDS = 30
MAX_ATTRIBUTIONS = 100  # per prediction, for `?reasons=N`
