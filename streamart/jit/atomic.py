"""State updates that a signal handler, such as that of Ctrl-C, cannot leave partly applied."""

import collections
import itertools
import operator
from collections.abc import Callable
from typing import Any

type DeferredWrite = tuple[Any, ...]
"""A function that is implemented in C and cannot fail, followed by its arguments.

Assign only arrays or numbers to an array: NumPy checks for signals while it converts a sequence.
"""


def apply_atomically(writes: list[DeferredWrite]) -> None:
    """Apply all `writes` or none. Python runs signal handlers only between bytecodes."""
    collections.deque(itertools.starmap(operator.call, writes), maxlen=0)


def run_to_completion(update: Callable[[], None]) -> None:
    """Call `update`, which must be fast and idempotent. On an exception, repeat it and re-raise."""
    try:
        update()
    except BaseException:
        update()
        raise
