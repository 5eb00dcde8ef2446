"""The warnings of `tablewright check`: declarations that load but will probably fail to run."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from tablewright.declarations.names import fold
from tablewright.errors import PipelineError
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.loader import BuildError
from tablewright.pipelines.definition.nodes import PipelineNode
from tablewright.pipelines.definition.parameters import Call, bind, plan_calls, sources


def lint(graph: Graph) -> list[BuildError]:
    """Return warnings, without calling any of the project's functions.

    They are not build errors, since `run` may be given resources and two writers may be intended.
    """
    found = []
    replacers: dict[str, str] = {}
    for node in graph.pipelines.values():
        messages = list(_unfilled_parameters(node, graph.resources))
        for table in () if node.pipeline.skip else node.replaced_whole:
            if (other := replacers.setdefault(fold(table), node.name)) != node.name:
                messages.append(
                    f"It replaces all of {table}, as {other} does, so each removes the other's "
                    "rows. Give both a scope=."
                )
        found += [BuildError(node.file, node.line, text, node.name) for text in messages]
    return found


def _unfilled_parameters(node: PipelineNode, resources: Collection[str]) -> Iterator[str]:
    pipeline, for_each = node.pipeline, node.pipeline.work.for_each
    calls: list[Call] = [(f, (), (), ()) for f in (pipeline.run_if, for_each) if callable(f)]
    if not callable(for_each):
        calls += plan_calls(pipeline, [{}] if for_each is None else for_each)
    shared = (pipeline.work.args, node.upstream, node.tables, resources)
    try:
        for function, *own in calls:
            bind(function, sources(*own, *shared))
    except PipelineError as error:
        yield str(error)
