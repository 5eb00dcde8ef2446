"""Keeps keys and values out of the errors that corrections and masters raise."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tablewright.errors import Error

P = ParamSpec("P")
T = TypeVar("T")


def private_errors(method: Callable[P, T]) -> Callable[P, T]:
    """Remove the cause and context of our errors, since a library's error may quote a cell.

    `raise ... from None` only hides those from a traceback; an error tracker still finds them.
    """

    @functools.wraps(method)
    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            return method(*arguments, **keywords)
        except Error as error:
            error.__cause__ = error.__context__ = None
            raise

    return call
