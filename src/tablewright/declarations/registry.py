"""How a project learns what its files declare, also in loops and without assignment."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[object] | None] = ContextVar("declarations", default=None)


def announce(declaration: object) -> bool:
    """Tell the project that is being loaded of a declaration. False when none is."""
    collected = _collected.get()
    if collected is not None:
        collected.append(declaration)
    return collected is not None


@contextmanager
def collecting() -> Iterator[list[object]]:
    """Gather what is announced inside the block."""
    collected: list[object] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
