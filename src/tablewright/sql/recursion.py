"""Raises Python's recursion limit while deeply nested SQL is processed."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tablewright.declarations.limits import MAX_SQL_DEPTH

# The parser takes about 25 frames for each level of nesting.
_FRAMES = 50 * MAX_SQL_DEPTH
_lock = threading.Lock()
# The limit that each open block found. All threads share the limit, so the last one restores it.
_earlier_limits: list[int] = []


@contextmanager
def deep_recursion() -> Iterator[None]:
    """Allow enough frames for SQL at the nesting limit. Also usable as a decorator."""
    with _lock:
        _earlier_limits.append(sys.getrecursionlimit())
        sys.setrecursionlimit(max(_earlier_limits[-1], _FRAMES))
    try:
        yield
    finally:
        with _lock:
            sys.setrecursionlimit(_earlier_limits.pop())
