"""The graph of a project's pipelines and tables, less whatever does not build."""

from __future__ import annotations

import math
from collections import Counter
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import fold, split_name, suggestion, table_name
from tablewright.declarations.pipeline import BrokenPipeline, Pipeline
from tablewright.declarations.resources import Resource
from tablewright.errors import DefinitionError, Error
from tablewright.pipelines.definition.loader import BuildError, Declarations
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode, reachable
from tablewright.pipelines.definition.parameters import parameters_of
from tablewright.schedule.instants import zone
from tablewright.schedule.keywords import parse_cadence

if TYPE_CHECKING:
    from tablewright.declarations.table import Table

_NOT_TABLES = (Pipeline, BrokenPipeline, Resource)


class Graph:
    """`nodes` are in an order in which each comes after its parents."""

    def __init__(self, declared: Declarations) -> None:
        self.errors = list(declared.errors)
        self.pipelines: dict[str, PipelineNode] = {}
        self.tables: dict[str, TableNode] = {}
        self._declared = declared
        self._refused: dict[str, Node] = {}
        self._stray_outputs: list[tuple[Node, object]] = []
        self._by_function: dict[int, list[Node]] = {}
        self._broken: set[Node] = set()
        if not all(isinstance(a.declaration, _NOT_TABLES) for a in declared.announced):
            self._add_tables()
        self._add_pipelines()
        self._check_resources()
        # Else what a refused pipeline feeds would take itself for a daily one without inputs.
        for source, reference in self._stray_outputs:
            with suppress(Error):
                self._resolve(reference, "outputs").follow(source)
        for step in (self._link_writes, self._link_outputs, self._link_inputs, _settle):
            for node in self.pipelines.values():
                try:
                    step(node)
                except Error as error:
                    self._refuse(node, str(error))
        self.nodes = self._sound_nodes()
        self.errors.sort(key=lambda error: (error.file, error.line or 0))
        self._rank()
        self._find_companions()

    def _refuse(self, node: Node, message: str) -> None:
        if node not in self._broken:
            self._broken.add(node)
            self.errors.append(BuildError(node.file, node.line, message, node.name))

    def _table(self, name: str) -> TableNode:
        if fold(name) not in self.tables:
            self.tables[fold(name)] = TableNode(name)
        return self.tables[fold(name)]

    def _add_tables(self) -> None:
        # Imported here, so that a project without tables does not pay for them at every tick.
        from tablewright.declarations.derived import Derived
        from tablewright.declarations.table import Table
        from tablewright.pipelines.definition.query_inputs import QueryInputs

        inputs = QueryInputs(self._declared.root)
        for declaration, file, line in self._declared.announced:
            if not isinstance(declaration, Table | Derived):
                continue
            node, earlier = self._table(declaration.name), None
            if node.file:
                earlier = f"{node.file}:{node.line}"
            # A bare tw.Table("name") only refers to the table.
            if earlier and isinstance(declaration, Table) and not _keywords(declaration):
                continue
            node.name, node.file, node.line = declaration.name, self._declared.relative(file), line
            if node.derived and getattr(declaration, "fingerprint", 0) != node.derived.fingerprint:
                self._refuse(node, f"This table is also derived at {earlier}. Rename one.")
            elif isinstance(declaration, Table):
                self._declare(node, declaration, earlier)
            elif node.table and _keywords(node.table):
                self._refuse(node, f"This table is also declared at {earlier}. Rename one.")
            else:
                node.table, node.derived = None, declaration
                try:
                    names, node.clock = inputs.of(declaration)
                except Error as error:
                    self._refuse(node, str(error))
                    continue
                for name in names:
                    node.follow(self._table(name))
        inputs.save()

    def _declare(self, node: TableNode, table: Table, earlier: str | None) -> None:
        """Several declarations of one table add up, and may not disagree."""
        if node.table:
            from copy import copy

            before, now = _keywords(node.table), _keywords(table)
            if differing := [k for k, value in now.items() if before.get(k, value) != value]:
                other = f"This table is declared with another {differing[0]}= at {earlier}."
                self._refuse(node, f"{other} Declare it once, and import it.")
            table = copy(table)
            vars(table).update(before)
        node.table = table

    def _add_pipelines(self) -> None:
        pipelines = self._declared.pipelines
        counts = Counter(pipeline.name for pipeline in pipelines)
        for pipeline in pipelines:
            file = self._declared.relative(pipeline.file)
            node: Node = Node(pipeline.name, file, pipeline.line)
            if isinstance(pipeline, BrokenPipeline):
                self._refuse(node, pipeline.message)
            elif counts[pipeline.name] > 1:
                self._refuse(node, "Another pipeline has this name. Rename one, or give it name=.")
            else:
                node = self.pipelines[pipeline.name] = PipelineNode(pipeline, file)
            if node in self._broken:
                self._refused[pipeline.name] = node
                self._stray_outputs += [(node, output) for output in pipeline.outputs]
            self._by_function.setdefault(id(pipeline.function), []).append(node)

    def _check_resources(self) -> None:
        self.resources: dict[str, Resource] = {}
        for resource, file, line in self._declared.announced:
            if isinstance(resource, Resource):
                if resource.name in self.resources:
                    node = Node(resource.name, self._declared.relative(file), line)
                    self._refuse(node, "Another resource has this name. Rename one.")
                self.resources.setdefault(resource.name, resource)

    def _link_writes(self, node: PipelineNode) -> None:
        for name in node.pipeline.work.tables:
            self._link_written(node, self._table(name))

    def _link_outputs(self, node: PipelineNode) -> None:
        for reference in node.pipeline.outputs:
            output = self._resolve(reference, "outputs")
            if isinstance(output, TableNode):
                self._link_written(node, output)
            elif node in output.parents:
                raise DefinitionError(f"outputs= names {output.name} twice.")
            else:
                output.follow(node)
                if isinstance(output, PipelineNode):
                    output.upstream[node.name] = node

    def _link_written(self, node: PipelineNode, table: TableNode) -> None:
        if table.derived:
            raise DefinitionError(f"{table.name} is a derived table, which only refresh writes.")
        table.follow(node)

    def _link_inputs(self, node: PipelineNode) -> None:
        inputs = [(name, self._resolve(source, "inputs")) for name, source in node.pipeline.inputs]
        for source, count in Counter(source for _, source in inputs).items():
            if count > 1:
                raise DefinitionError(f"inputs= names {source.name} twice.")
        short = Counter(split_name(source.name)[1] for _, source in inputs)
        for parameter, source in inputs:
            node.follow(source)
            if isinstance(source, TableNode):
                own = split_name(source.name)[1]
                node.tables[parameter or (own if short[own] == 1 else source.name)] = source
            elif isinstance(source, PipelineNode):
                if node.upstream.get(source.name) is source:
                    del node.upstream[source.name]
                node.upstream[parameter or source.name] = source

    def _resolve(self, reference: Any, keyword: str) -> Node:
        if isinstance(reference, str):
            return self._named(reference, keyword)
        if len(pipelines := self._by_function.get(id(reference), [])) == 1:
            return pipelines[0]
        if pipelines:
            raise DefinitionError(f"{keyword}= has a function of several pipelines. Give a name.")
        if isinstance(getattr(reference, "name", None), str):
            return self._table(table_name(reference))
        raise DefinitionError(
            f"{keyword}= has {getattr(reference, '__name__', type(reference).__name__)}, "
            "which is neither a pipeline of this project nor a table."
        )

    def _named(self, name: str, keyword: str) -> Node:
        pipeline = self.pipelines.get(name) or self._refused.get(name)
        table = self.tables.get(fold(table_name(name)))
        if table and not table.is_declared:
            table = None
        if pipeline and table:
            raise DefinitionError(
                f"{keyword}= has {name!r}, which is both a pipeline and a table. "
                f"Give the function, or tw.Table({name!r})."
            )
        if found := pipeline or table:
            return found
        known = [*self.pipelines, *(table.name for table in self.tables.values())]
        raise DefinitionError(
            f"{keyword}= has {name!r}, which no pipeline or table of this project is called."
            f"{suggestion(name, set(known) - {name})} For a table that is loaded by other means, "
            f"write tw.Table({name!r})."
        )

    def _sound_nodes(self) -> list[Node]:
        """Drop what is broken, what lies on a cycle, and all that follows either."""
        nodes: list[Node] = [*self.pipelines.values(), *self.tables.values()]
        while True:
            for node in reachable(list(self._broken), _dependants):
                for child in _dependants(node):
                    self._refuse(child, f"Its input {node.name} did not build.")
            nodes = [node for node in nodes if node not in self._broken]
            for node in nodes:
                node.parents = [other for other in node.parents if other not in self._broken]
                node.children = [other for other in node.children if other not in self._broken]
            try:
                order = list(TopologicalSorter({n: n.parents for n in nodes}).static_order())
            except CycleError as error:
                cycle = error.args[1]
                names = [node.name for node in cycle]
                path = " -> ".join(names if len(names) < 20 else [*names[:9], "...", *names[-9:]])
                for node in cycle:
                    if _needs_parents(node):
                        self._refuse(node, f"It depends on itself: {path}. Remove one edge.")
                continue
            self.pipelines = {k: n for k, n in self.pipelines.items() if n not in self._broken}
            self.tables = {k: n for k, n in self.tables.items() if n not in self._broken}
            return order

    def _rank(self) -> None:
        for position, pipeline in enumerate(self.pipelines.values()):
            pipeline.rank = (pipeline.pipeline.priority or math.inf, 0, position)
        # Tables wait for all pipelines of their readers' priority, so that they refresh together.
        for position, node in enumerate(reversed(self.nodes)):
            if isinstance(node, TableNode):
                priority = min((child.rank[0] for child in node.children), default=math.inf)
                node.rank = (priority, 1, -position)

    def _find_companions(self) -> None:
        meetings = [n for n in self.pipelines.values() if n.takes and len(n.upstream) > 1]
        members = set(reachable(meetings, lambda node: node.upstream.values()))

        def neighbours(node: PipelineNode) -> list[PipelineNode]:
            around = (*node.parents, *node.children)
            return [
                other for other in around if isinstance(other, PipelineNode) and other in members
            ]

        for meeting in meetings:
            if not meeting.companions:
                for member in (group := reachable([meeting], neighbours)):
                    member.companions = group


def _keywords(table: Table) -> dict[str, Any]:
    return {key: value for key, value in vars(table).items() if value is not None and key != "name"}


def _needs_parents(node: Node) -> bool:
    # A stored table still stands when one of its writers does not.
    return not isinstance(node, TableNode) or node.derived is not None


def _dependants(node: Node) -> list[Node]:
    return [child for child in node.children if _needs_parents(child)]


def _settle(node: PipelineNode) -> None:
    """Work out when a pipeline runs and which return values it takes."""
    pipeline: Pipeline = node.pipeline
    keywords = pipeline.cadence
    if not node.parents or "every" in keywords or "cron" in keywords:
        node.cadence = parse_cadence(**keywords)
    elif idle := [keyword for keyword in keywords if keyword != "tz"]:
        raise DefinitionError(
            f"{idle[0]}= does nothing on a pipeline that runs after its inputs. "
            "Add every=, or use run_if=."
        )
    else:
        zone(pipeline.tz)
    if node.upstream:
        functions = [pipeline.function, pipeline.run_if, *pipeline.work.functions]
        names = {name for function in functions if function for name in parameters_of(function)}
        node.takes = {name: source for name, source in node.upstream.items() if name in names}
