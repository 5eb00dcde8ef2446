"""Registers declarations with the project being loaded, even those not assigned to a name."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple


class Registration(NamedTuple):
    """A declaration, and the line of the user's code that made it."""

    declaration: object
    file: str
    line: int


_collected: ContextVar[list[Registration] | None] = ContextVar("declarations", default=None)


def register(declaration: object) -> bool:
    """Register a declaration with the project being loaded. Return False if there is none."""
    collected = _collected.get()
    if collected is None:
        return False
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tablewright."):
        frame = frame.f_back
    collected.append(Registration(declaration, frame.f_code.co_filename, frame.f_lineno))
    return True


@contextmanager
def collecting() -> Iterator[list[Registration]]:
    """Collect the declarations that are made inside the block."""
    collected: list[Registration] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
