"""Works on a file's pieces in several threads. Arrow lets go of Python's lock while it computes."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import TypeVar

from tablewright.errors import Error

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 4
_WITHOUT_THREADS = 2  # So that a small file starts none.


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Generator[_Result, None, None]:
    """Like `map`, but a few items ahead. `items` itself is only read by the calling thread."""
    rest = iter(items)
    yield from map(work, islice(rest, _WITHOUT_THREADS))
    for first in islice(rest, 1):
        from concurrent.futures import ThreadPoolExecutor

        threads = min(os.cpu_count() or 1, _MOST_THREADS)
        with ThreadPoolExecutor(threads) as pool:
            started = deque([pool.submit(work, first)])
            try:
                for item in rest:
                    started.append(pool.submit(work, item))
                    if len(started) > threads:
                        yield started.popleft().result()
            except Error:
                # An earlier item may have a fault too, which is the one to report.
                yield from (each.result() for each in started)
                raise
            yield from (each.result() for each in started)
