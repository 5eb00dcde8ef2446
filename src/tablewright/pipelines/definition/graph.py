"""Builds the graph of a project's pipelines and tables, leaving out what does not build."""

from __future__ import annotations

import math
from collections import Counter
from contextlib import suppress
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, Any

from tablewright.declarations.names import fold, split_name, suggestion, table_name, vintage_tables
from tablewright.declarations.pipeline import BrokenPipeline, Pipeline, Resource
from tablewright.errors import DefinitionError, Error
from tablewright.pipelines.definition.loader import BuildError, Declarations
from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode, reachable
from tablewright.pipelines.definition.parameters import parameters_of
from tablewright.schedule.instants import zone
from tablewright.schedule.keywords import parse_cadence

if TYPE_CHECKING:
    from tablewright.declarations.table import Table

_NOT_TABLES = (Pipeline, BrokenPipeline, Resource)


class _UnknownNameError(DefinitionError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Graph:
    """A project's pipelines and tables. `nodes` has them all, each after its parents."""

    def __init__(self, declared: Declarations, tz: str) -> None:
        self.tz = zone(tz)
        self.errors = list(declared.errors)
        self.pipelines: dict[str, PipelineNode] = {}
        self.tables: dict[str, TableNode] = {}
        self._declared = declared
        self._rejected_pipelines: dict[str, Node] = {}
        self._rejected_outputs: list[tuple[Node, object]] = []
        self._by_function: dict[int, list[Node]] = {}
        self._broken: set[Node] = set()
        if not all(isinstance(a.declaration, _NOT_TABLES) for a in declared.entries):
            self._add_tables()
        self._add_pipelines()
        self._check_resources()
        # Without these edges, a rejected pipeline's outputs would have no inputs and run daily.
        for source, reference in self._rejected_outputs:
            with suppress(Error):
                self._resolve(reference, "outputs").add_parent(source)
        configure = partial(_configure, project_tz=tz)
        for step in (self._link_writes, self._link_outputs, self._link_inputs, configure):
            for node in self.pipelines.values():
                try:
                    step(node)
                except _UnknownNameError as error:
                    self._reject(node, str(error), error.name)
                except Error as error:
                    self._reject(node, str(error))
        self._drop_unread_vintage_tables()
        self.nodes = self._drop_broken_and_sort()
        self.errors.sort(key=lambda error: (error.file, error.line or 0))
        self._assign_ranks()
        self._find_value_groups()

    @property
    def declared_tables(self) -> tuple[Table, ...]:
        """The project's own tables, without those that it only refers to."""
        nodes = self.tables.values()
        return tuple(n.table for n in nodes if n.table and (n.has_writer or n.table.columns))

    def _reject(self, node: Node, message: str, lacks: str | None = None) -> None:
        if node not in self._broken:
            self._broken.add(node)
            self.errors.append(BuildError(node.file, node.line, message, node.name, lacks))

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
        for declaration, file, line in self._declared.entries:
            if not isinstance(declaration, Table | Derived):
                continue
            node = self._table(declaration.name)
            earlier = f"{node.file}:{node.line}" if node.file else None
            # A bare tw.Table("name") only refers to the table.
            if earlier and isinstance(declaration, Table) and not _keywords(declaration):
                continue
            node.name, node.file, node.line = declaration.name, self._declared.relative(file), line
            if node.derived and getattr(declaration, "fingerprint", 0) != node.derived.fingerprint:
                self._reject(node, f"This table is also derived at {earlier}. Rename one.")
            elif isinstance(declaration, Table):
                self._merge_declaration(node, declaration, earlier)
            elif node.table and _keywords(node.table):
                self._reject(node, f"This table is also declared at {earlier}. Rename one.")
            else:
                node.table, node.derived = None, declaration
                try:
                    names, node.clock = inputs.lookup(declaration)
                except Error as error:
                    self._reject(node, str(error))
                    continue
                for name in names:
                    node.add_parent(self._table(name))
        inputs.save()
        for node in list(self.tables.values()):
            if node.table and node.table.vintages:
                self._add_vintage_tables(node)

    def _add_vintage_tables(self, owner: TableNode) -> None:
        for node in map(self._table, vintage_tables(owner.name)):
            if node.derived or (node.table and _keywords(node.table)):
                self._reject(node, f"The vintages of {owner.name} have this name. Choose another.")
            else:
                node.owner, node.file, node.line = owner, owner.file, owner.line
                node.add_parent(owner)

    def _drop_unread_vintage_tables(self) -> None:
        for node in list(self.tables.values()):
            if node.owner and not node.children:
                node.owner.children.remove(node)
                del self.tables[node.key]

    def _merge_declaration(self, node: TableNode, table: Table, earlier: str | None) -> None:
        """Merge a declaration with earlier ones of the table. Reject it if they disagree."""
        if node.table:
            from copy import copy

            before, now = _keywords(node.table), _keywords(table)
            if differing := [k for k, value in now.items() if before.get(k, value) != value]:
                other = f"This table is declared with another {differing[0]}= at {earlier}."
                self._reject(node, f"{other} Declare it once, and import it.")
            table = copy(table)
            vars(table).update(before)
        node.table = table

    def _add_pipelines(self) -> None:
        pipelines = self._declared.pipelines
        counts = Counter(pipeline.name for pipeline in pipelines)
        for pipeline in pipelines:
            file = self._declared.relative(pipeline.file)
            node = Node(pipeline.name, file, pipeline.line)
            if isinstance(pipeline, BrokenPipeline):
                self._reject(node, pipeline.message)
            elif counts[pipeline.name] > 1:
                self._reject(node, "Another pipeline has this name. Rename one, or give it name=.")
            else:
                node = self.pipelines[pipeline.name] = PipelineNode(pipeline, file)
            if node in self._broken:
                self._rejected_pipelines[pipeline.name] = node
                self._rejected_outputs += [(node, output) for output in pipeline.outputs]
            self._by_function.setdefault(id(pipeline.function), []).append(node)

    def _check_resources(self) -> None:
        self.resources: dict[str, Resource] = {}
        for resource, file, line in self._declared.entries:
            if isinstance(resource, Resource):
                if resource.name in self.resources:
                    node = Node(resource.name, self._declared.relative(file), line)
                    self._reject(node, "Another resource has this name. Rename one.")
                self.resources.setdefault(resource.name, resource)

    def _link_writes(self, node: PipelineNode) -> None:
        work, targets = node.pipeline.work, []
        for target in work.writes.tables:
            table = self._table(target.name)
            self._link_written(node, table)
            # A write obeys all that the project declares, even if it gives only the table's name.
            targets.append(target._replace(declaration=table.table or target.declaration))
        if targets:
            writes = work.writes._replace(tables=tuple(targets))
            node.pipeline = node.pipeline._replace(work=work._replace(writes=writes))

    def _link_outputs(self, node: PipelineNode) -> None:
        for reference in node.pipeline.outputs:
            output = self._resolve(reference, "outputs")
            if isinstance(output, TableNode):
                self._link_written(node, output)
            elif node in output.parents:
                raise DefinitionError(f"outputs= names {output.name} twice.")
            else:
                output.add_parent(node)
                if isinstance(output, PipelineNode):
                    output.upstream[node.name] = node

    def _link_written(self, node: PipelineNode, table: TableNode) -> None:
        if table.derived:
            raise DefinitionError(f"{table.name} is a derived table, which only refresh writes.")
        if table.owner:
            raise DefinitionError(f"{table.name} is read-only. Write to {table.owner.name}.")
        table.add_parent(node)

    def _link_inputs(self, node: PipelineNode) -> None:
        inputs = [(name, self._resolve(source, "inputs")) for name, source in node.pipeline.inputs]
        for source, count in Counter(source for _, source in inputs).items():
            if count > 1:
                raise DefinitionError(f"inputs= names {source.name} twice.")
        short_names = Counter(split_name(source.name)[1] for _, source in inputs)
        for parameter, source in inputs:
            node.add_parent(source)
            if isinstance(source, TableNode):
                short_name = split_name(source.name)[1]
                default = short_name if short_names[short_name] == 1 else source.name
                node.tables[parameter or default] = source
            elif isinstance(source, PipelineNode):
                if node.upstream.get(source.name) is source:
                    del node.upstream[source.name]
                node.upstream[parameter or source.name] = source

    def _resolve(self, reference: Any, keyword: str) -> Node:
        if isinstance(reference, str):
            return self._resolve_name(reference, keyword)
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

    def _resolve_name(self, name: str, keyword: str) -> Node:
        pipeline = self.pipelines.get(name) or self._rejected_pipelines.get(name)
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
        raise _UnknownNameError(
            name,
            f"{keyword}= has {name!r}, which no pipeline or table of this project is called."
            f"{suggestion(name, set(known) - {name})} For a table that is loaded by other means, "
            f"write tw.Table({name!r}).",
        )

    def _drop_broken_and_sort(self) -> list[Node]:
        """Drop broken nodes, cycles and all that depends on them. Return the rest in order."""
        nodes: list[Node] = [*self.pipelines.values(), *self.tables.values()]
        while True:
            for node in reachable(list(self._broken), _dependants):
                for child in _dependants(node):
                    self._reject(child, f"Its input {node.name} did not build.", node.name)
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
                        self._reject(node, f"It depends on itself: {path}. Remove one edge.")
                continue
            self.pipelines = {k: n for k, n in self.pipelines.items() if n not in self._broken}
            self.tables = {k: n for k, n in self.tables.items() if n not in self._broken}
            return order

    def _assign_ranks(self) -> None:
        for position, pipeline in enumerate(self.pipelines.values()):
            pipeline.rank = (pipeline.pipeline.priority or math.inf, 0, position)
        # Tables wait for all pipelines of their readers' priority, so that they refresh together.
        for position, node in enumerate(reversed(self.nodes)):
            if isinstance(node, TableNode):
                priority = min((child.rank[0] for child in node.children), default=math.inf)
                node.rank = (priority, 1, -position)

    def _find_value_groups(self) -> None:
        joins = [n for n in self.pipelines.values() if n.value_inputs and len(n.upstream) > 1]
        members = set(reachable(joins, lambda node: node.upstream.values()))

        def neighbours(node: PipelineNode) -> list[PipelineNode]:
            around = (*node.parents, *node.children)
            return [n for n in around if isinstance(n, PipelineNode) and n in members]

        for join in joins:
            if not join.value_group:
                for member in (group := reachable([join], neighbours)):
                    member.value_group = group


def _keywords(table: Table) -> dict[str, Any]:
    return {key: value for key, value in vars(table).items() if value is not None and key != "name"}


def _needs_parents(node: Node) -> bool:
    # A stored table can still be read when one of its writers is broken.
    return not isinstance(node, TableNode) or bool(node.derived or node.owner)


def _dependants(node: Node) -> list[Node]:
    return [child for child in node.children if _needs_parents(child)]


def _configure(node: PipelineNode, project_tz: str) -> None:
    """Set a pipeline's cadence, its zone, and the inputs whose return values it takes."""
    pipeline = node.pipeline
    keywords = {"tz": project_tz} | pipeline.cadence
    if not node.parents or "every" in keywords or "cron" in keywords:
        node.cadence = parse_cadence(**keywords)
    elif unused := [keyword for keyword in keywords if keyword != "tz"]:
        raise DefinitionError(
            f"{unused[0]}= does nothing on a pipeline that runs after its inputs. "
            "Add every=, or use run_if=."
        )
    node.tz = zone(keywords["tz"])
    if node.upstream:
        functions = [pipeline.function, pipeline.run_if, *pipeline.work.functions]
        names = {name for function in functions if function for name in parameters_of(function)}
        node.value_inputs = {name: up for name, up in node.upstream.items() if name in names}
