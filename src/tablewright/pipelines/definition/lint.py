"""The warnings of `tablewright check`: what builds but will probably go wrong when it runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import Any

from tablewright.declarations.names import fold
from tablewright.errors import PipelineError
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.loader import BuildError
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.definition.parameters import bind, sources


def lint(graph: Graph) -> list[BuildError]:
    """Return warnings, without calling any of the project's functions.

    They are not build errors, since `run` may be given resources and two writers may be intended.
    """
    found = []
    replacers: dict[str, str] = {}
    for node in graph.pipelines.values():
        messages = list(_unfilled_parameters(node, graph.resources))
        for table in () if node.pipeline.skip else node.pipeline.work.replaced_whole:
            if (other := replacers.setdefault(fold(table), node.name)) != node.name:
                messages.append(
                    f"It replaces all of {table}, as {other} does, so each removes the other's "
                    "rows. Give both a scope=."
                )
        found += [BuildError(node.file, node.line, text, node.name) for text in messages]
    return found


def _unfilled_parameters(node: PipelineNode, resources: Collection[str]) -> Iterator[str]:
    shared = (node.pipeline.work.args, node.upstream, node.tables, resources)
    try:
        for function, *own in _calls(node):
            bind(function, sources(*own, *shared))
    except PipelineError as error:
        yield str(error)


def _calls(node: PipelineNode) -> Iterator[tuple[Callable[..., Any], Any, Any, Any]]:
    """Yield each function with the declared names of its plan, data and analysis."""
    pipeline, work = node.pipeline, node.pipeline.work
    if pipeline.run_if:
        yield pipeline.run_if, (), (), ()
    if callable(work.for_each):
        yield work.for_each, (), (), ()
        return
    data = () if work.select is None else ("data",)
    for plan in dict.fromkeys(map(tuple, [{}] if work.for_each is None else work.for_each)):
        for function in filter(None, (work.select, work.writes.fresh)):
            yield function, plan, (), ()
        if callable(work.analyses):
            yield work.analyses, plan, data, ()
            continue
        for analysis in dict.fromkeys(map(tuple, work.analyses or [{}])):
            yield pipeline.function, plan, data, analysis
