"""The `@tw.pipeline` and `@tw.resource` decorators, and what they record."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, Unpack, overload

from tablewright.declarations.durations import Duration, positive_seconds
from tablewright.declarations.names import suggestion
from tablewright.declarations.plans import Work
from tablewright.declarations.registry import register
from tablewright.errors import DefinitionError

LOG_LEVELS = {"DEBUG": 10, "INFO": 20, "WARNING": 30, "WARN": 30, "ERROR": 40, "CRITICAL": 50}
CADENCE_KEYWORDS = ("every", "cron", "start", "tz", "hours", "days", "months")
_GENERATOR_FLAGS = 0x20 | 0x200  # of code objects; `inspect` is slow to import

Function = TypeVar("Function", bound=Callable[..., Any])


class Keywords(TypedDict, total=False):
    """Everything `@tw.pipeline` takes."""

    name: str
    every: str | None
    cron: str | None
    start: str | date | None
    tz: str
    hours: int | Iterable[int] | None
    days: int | str | Iterable[int] | Iterable[str] | None
    months: int | Iterable[int] | None
    catch_up: Literal["latest", "all", "none"]
    skip: bool
    priority: int | None
    flags: str | Iterable[str]
    labels: Mapping[str, object]
    log_level: str
    inputs: object
    outputs: object
    run_if: Callable[..., object] | None
    retries: int
    timeout: Duration | None
    for_each: Any
    select: Callable[..., object] | None
    analyses: Any
    args: Mapping[str, Any] | None
    writes: Any
    skip_unchanged: bool


class Pipeline(NamedTuple):
    """A function with its keywords. The project later resolves its edges and parses its cadence."""

    name: str
    function: Callable[..., Any]
    file: str
    line: int
    cadence: dict[str, Any]
    catch_up: str
    skip: bool
    priority: int | None
    flags: tuple[str, ...]
    labels: dict[str, str]
    log_level: str
    inputs: tuple[tuple[str | None, object], ...]
    """Each input, with the parameter name it was given, if any."""
    outputs: tuple[object, ...]
    run_if: Callable[..., object] | None
    retries: int
    timeout: float | None
    work: Work


class BrokenPipeline(NamedTuple):
    """A pipeline whose keywords were refused. The rest of its file still loads."""

    name: str
    function: Callable[..., Any]
    file: str
    line: int
    message: str
    outputs: tuple[object, ...]


class Resource(NamedTuple):
    """A function that builds the value of the pipeline parameter called `name`."""

    name: str
    function: Callable[..., Any]


@overload
def pipeline(function: Function, /) -> Function: ...
@overload
def pipeline(**keywords: Unpack[Keywords]) -> Callable[[Function], Function]: ...
def pipeline(
    function: Function | None = None, /, **keywords: Unpack[Keywords]
) -> Function | Callable[[Function], Function]:
    """Make a function a pipeline of its project. It stays an ordinary function.

    When it runs: `every` or `cron`, `start`, `tz`, `hours`, `days`, `months`, `catch_up`, `skip`,
    `priority`, `inputs`, `outputs`, `run_if`. How: `retries`, `timeout`, `log_level`, `for_each`,
    `select`, `analyses`, `args`, `writes`, `skip_unchanged`. For people: `name`, `flags`, `labels`.
    """
    caller = sys._getframe(1)
    file, line = caller.f_code.co_filename, caller.f_lineno

    def declare(function: Function) -> Function:
        name = keywords.get("name") or getattr(function, "__name__", "")
        try:
            register(_declare(name, function, file, line, dict(keywords)))
        except DefinitionError as error:
            outputs = _as_tuple(keywords.get("outputs") or ())
            if not register(BrokenPipeline(str(name), function, file, line, str(error), outputs)):
                raise
        return function

    if function is not None and not callable(function):
        raise DefinitionError('tw.pipeline takes keywords only, such as every="1 day".')
    return declare if function is None else declare(function)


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


def _declare(
    name: str, function: Callable[..., Any], file: str, line: int, keywords: dict[str, Any]
) -> Pipeline:
    given = {keyword: value for keyword, value in keywords.items() if value is not None}
    known = Keywords.__optional_keys__
    for keyword in given.keys() - known:
        hint = suggestion(keyword, known) or f" It takes {', '.join(sorted(known))}."
        raise DefinitionError(f"tw.pipeline has no keyword {keyword}.{hint}")
    if not isinstance(name, str) or not name or name == "<lambda>" or not name.isprintable():
        raise DefinitionError("This pipeline needs a name: give it name=, as printable text.")
    for keyword, value in given.items():
        is_valid, expected = _RULES.get(keyword, (None, ""))
        if is_valid and not is_valid(value):
            raise DefinitionError(f"{keyword}={value!r} must be {expected}.")
    code_flags = getattr(getattr(function, "__code__", None), "co_flags", 0)
    if code_flags & _GENERATOR_FLAGS and "writes" not in given:
        # Nothing would run the generator's body, yet the run would succeed.
        raise DefinitionError("A pipeline that yields needs writes=. Otherwise, return a list.")
    inputs = given.get("inputs", ())
    return Pipeline(
        name=name,
        function=function,
        file=file,
        line=line,
        cadence={key: _listed(given[key]) for key in CADENCE_KEYWORDS if key in given},
        catch_up=given.get("catch_up", "latest"),
        skip=given.get("skip", False),
        priority=given.get("priority"),
        flags=tuple(dict.fromkeys(map(str, _as_tuple(given.get("flags", ()))))),
        labels={str(key): str(value) for key, value in given.get("labels", {}).items()},
        log_level=given.get("log_level", "INFO").upper(),
        inputs=tuple(inputs.items())
        if isinstance(inputs, Mapping)
        else tuple((None, source) for source in _as_tuple(inputs)),
        outputs=_as_tuple(given.get("outputs", ())),
        run_if=given.get("run_if"),
        retries=given.get("retries", 0),
        timeout=positive_seconds(given["timeout"], "timeout") if "timeout" in given else None,
        work=Work.declare(given),
    )


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "catch_up": (lambda value: value in ("latest", "all", "none"), '"latest", "all" or "none"'),
    "skip": (lambda value: isinstance(value, bool), "True or False"),
    "priority": (lambda value: type(value) is int and value >= 1, "a whole number from 1"),
    "retries": (lambda value: type(value) is int and value >= 0, "a whole number from 0"),
    "labels": (lambda value: isinstance(value, Mapping), "a dict"),
    "run_if": (callable, "a function that returns True or False"),
    "log_level": (
        lambda value: isinstance(value, str) and value.upper() in LOG_LEVELS,
        "DEBUG, INFO, WARNING, ERROR or CRITICAL",
    ),
}


def _listed(value: object) -> object:
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else value


def _as_tuple(value: object) -> tuple[object, ...]:
    is_one = isinstance(value, str) or hasattr(value, "name") or not isinstance(value, Iterable)
    return (value,) if is_one else tuple(value)  # type: ignore[arg-type]
