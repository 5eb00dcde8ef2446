"""Matches a function's parameters to their sources by name, and builds resources."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from types import FunctionType, GeneratorType
from typing import Any

from tablewright.declarations.names import suggestion
from tablewright.declarations.pipeline import Pipeline, Resource
from tablewright.declarations.plans import Arguments
from tablewright.errors import PipelineError

PLAN, DATA, ANALYSIS, ARGS = "the plan", "select=", "the analysis", "args="
RESULT, TABLE, RESOURCE = "an input pipeline", "an input table", "a resource"
CONTEXT = "the context"
# A function, and the names that its plan, its data and its analysis offer.
Call = tuple[Callable[..., Any], Collection[str], Collection[str], Collection[str]]


def sources(*names: Collection[str]) -> dict[str, Collection[str]]:
    """Label the names of the plan, data, analysis, args, results, tables and resources."""
    labels = (PLAN, DATA, ANALYSIS, ARGS, RESULT, TABLE, RESOURCE, CONTEXT)
    return dict(zip(labels, (*names, ("ctx",)), strict=True))


def parameters_of(function: Callable[..., Any]) -> dict[str, bool]:
    """Return a function's parameter names, each with whether it is required."""
    if type(function) is FunctionType and not function.__dict__:
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        required = len(positional) - len(function.__defaults__ or ())
        named = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        return {name: place < required for place, name in enumerate(positional)} | {
            name: name not in (function.__kwdefaults__ or ()) for name in named
        }
    from inspect import signature

    try:
        parameters = signature(function).parameters
    except ValueError:  # some built-in functions have no signature
        return {}
    return {
        name: parameter.default is parameter.empty
        for name, parameter in parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }


def bind(function: Callable[..., Any], offers: Mapping[str, Collection[str]]) -> dict[str, str]:
    """Return the label of each parameter's source. Raise if it has several, or needs one."""
    bound = {}
    for name, is_required in parameters_of(function).items():
        labels = [label for label, names in offers.items() if name in names]
        if len(labels) == 1:
            bound[name] = labels[0]
        elif labels or is_required:
            subject = f"The parameter {name!r} of {getattr(function, '__name__', 'the function')}"
            if labels:
                raise PipelineError(
                    f"{subject} could come from {' or from '.join(labels)}. Rename one of them."
                )
            offered = [name for names in offers.values() for name in names]
            raise PipelineError(
                f"{subject} has no source.{suggestion(name, offered)} Give it a default, or a plan "
                "argument, an input or a resource of that name."
            )
    return bound


def plan_calls(pipeline: Pipeline, plans: Iterable[Arguments]) -> Iterator[Call]:
    """Yield each distinct call that these plans make, so that it can be bound before any runs."""
    work = pipeline.work
    data = () if work.select is None else ("data",)
    for plan in dict.fromkeys(map(tuple, plans)):
        for function in filter(None, (work.select, work.writes.fresh)):
            yield function, plan, (), ()
        if callable(work.analyses):
            # These analyses' arguments are not known until each plan runs.
            yield work.analyses, plan, data, ()
            continue
        for analysis in dict.fromkeys(map(tuple, work.analyses or [{}])):
            yield pipeline.function, plan, data, analysis


class Resources:
    """The values given to a run, and those that `@tw.resource` functions build on first use."""

    def __init__(self, declared: Iterable[Resource], given: Mapping[str, Any] | None) -> None:
        self.given = dict(given or {})
        self._factories = {resource.name: resource.function for resource in declared}
        self.names = self.given.keys() | self._factories.keys()
        self._built: dict[str, Any] = {}
        self._building: list[str] = []
        self._generators: list[tuple[str, Generator[Any, None, None]]] = []
        self._lock = threading.RLock()

    def get(self, name: str) -> Any:
        """Return a resource. A given value overrides a declared one."""
        if name in self.given:
            return self.given[name]
        with self._lock:
            if name not in self._built:
                self._built[name] = self._build(name)
            return self._built[name]

    def factories_for(self, function: Callable[..., Any]) -> list[Callable[..., Any]]:
        """Return the functions that build a function's resources, and theirs."""
        found = [function]
        for taker in found:
            names = (name for name in parameters_of(taker) if name in self._factories)
            found += [f for f in map(self._factories.__getitem__, names) if f not in found]
        return found[1:]

    def close(self) -> None:
        """Tear down every resource in reverse order, even if one raises."""
        with self._lock:
            generators, self._generators, self._built = self._generators, [], {}
        failures = []
        for name, generator in reversed(generators):
            try:
                next(generator, None)
                generator.close()
            except Exception as error:
                failures.append(f"{name} ({type(error).__name__}: {error})")
        if failures:
            raise PipelineError(f"A resource could not be torn down: {', '.join(failures)}.")

    def _build(self, name: str) -> Any:
        if name in self._building:
            cycle = " -> ".join([*self._building[self._building.index(name) :], name])
            raise PipelineError(f"These resources need each other: {cycle}. Break the circle.")
        function = self._factories[name]
        self._building.append(name)
        try:
            needs = bind(function, {RESOURCE: self.names})
            value = function(**{need: self.get(need) for need in needs})
            if not isinstance(value, GeneratorType):
                return value
            for first in value:
                self._generators.append((name, value))
                return first
            raise PipelineError(f"The resource {name!r} ended without yielding its value.")
        finally:
            self._building.pop()
