"""Reuses temporary tables within a long transaction.

Each new table holds locks until the commit, even once dropped, and the server has only thousands.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

# Reuse costs a statement, so it starts only after a transaction has made this many tables.
_REUSE_AFTER = 64


class TempPool:
    """One transaction's temporary tables, by their shape."""

    def __init__(self) -> None:
        self._made = 0
        self._scopes: dict[object, dict[str, Hashable]] = {}
        self._spare: defaultdict[Hashable, list[str]] = defaultdict(list)

    @property
    def is_reusing(self) -> bool:
        return self._made >= _REUSE_AFTER and bool(self._scopes)

    def take(self, shape: Hashable, new_name: str) -> str:
        """Return the name of a spare table of that shape, or else `new_name`."""
        name = new_name
        if self.is_reusing:
            name = self._spare[shape].pop() if self._spare[shape] else new_name
            next(reversed(self._scopes.values()))[name] = shape
        self._made += 1
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        """The tables taken inside the block are spare after it."""
        key = object()
        self._scopes[key] = {}
        try:
            yield
        finally:
            for name, shape in self._scopes.pop(key).items():
                self._spare[shape].append(name)
