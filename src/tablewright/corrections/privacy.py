"""Keeps keys and values from travelling with an error."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tablewright.errors import Error

P = ParamSpec("P")
T = TypeVar("T")


def discreet(method: Callable[P, T]) -> Callable[P, T]:
    """Cut errors loose from the library errors behind them, which may quote a cell.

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
