"""The commands' log on standard error."""

import contextlib
import os


def log_message(message: str) -> None:
    """Write `message` as a line to standard error.

    It is unbuffered, so a closed stream neither loses a response nor changes the exit status.
    """
    with contextlib.suppress(OSError):
        os.write(2, os.fsencode(f"{message}\n"))
