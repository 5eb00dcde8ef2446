"""The `@tw.resource` decorator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, overload

from tablewright.declarations.registry import register

Function = TypeVar("Function", bound=Callable[..., Any])


class Resource(NamedTuple):
    """A function that builds the value of the pipeline parameter called `name`."""

    name: str
    function: Callable[..., Any]


@overload
def resource(function: Function, /) -> Function: ...
@overload
def resource(*, name: str | None = None) -> Callable[[Function], Function]: ...
def resource(
    function: Function | None = None, /, *, name: str | None = None
) -> Function | Callable[[Function], Function]:
    """Supply the parameter that has this function's name, building it once per process.

    The function may take other resources, and may `yield` its value to tear down afterwards.
    """

    def declare(function: Function) -> Function:
        register(Resource(name or function.__name__, function))
        return function

    return declare if function is None else declare(function)
