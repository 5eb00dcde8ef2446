"""Going through a graph, parents first, with independent pipelines side by side."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection
from queue import SimpleQueue
from threading import Thread
from typing import Any

from tablewright.pipelines.definition.nodes import Node, PipelineNode, TableNode

Finish = Callable[[], None]
Work = Callable[[], Finish]


class Walk:
    """One pass over `nodes`.

    `start` decides on a pipeline and returns its work, if any. Only the work leaves the calling
    thread, and it returns what is left to do back in it. `update` gets tables, parents first.
    """

    def __init__(
        self,
        nodes: Collection[Node],
        start: Callable[[PipelineNode], Work | None],
        update: Callable[[list[TableNode]], None],
    ) -> None:
        self._start, self._update = start, update
        within = set(nodes)
        self._waiting = {node: len(within.intersection(node.parents)) for node in nodes}
        self._ready: list[tuple[tuple[float, ...], Node]] = []
        for node in nodes:
            if not self._waiting[node]:
                heapq.heappush(self._ready, (node.rank, node))

    def run(self, capacity: Callable[[], int]) -> None:
        """Visit every node. `capacity` says how many pipelines may be at work, once one is."""
        finished: SimpleQueue[tuple[Node, Any]] = SimpleQueue()
        at_work = 0
        while self._ready or at_work:
            if at_work and (at_work >= capacity() or not self._ready or not finished.empty()):
                node, finish = finished.get()
                at_work -= 1
                if isinstance(finish, BaseException):
                    raise finish
                finish()
                self._done(node)
                continue
            node = self._ready[0][1]
            if not isinstance(node, PipelineNode):
                self._update(self._take_tables())
                continue
            heapq.heappop(self._ready)
            work = self._start(node)
            if work and capacity() > 1:
                _in_thread(node, work, finished)
                at_work += 1
                continue
            if work:
                work()()
            self._done(node)

    def _take_tables(self) -> list[TableNode]:
        """Every table that is ready, and those that become so once these are."""
        tables: list[TableNode] = []
        while batch := [node for _, node in sorted(self._ready) if isinstance(node, TableNode)]:
            self._ready = sorted(item for item in self._ready if not isinstance(item[1], TableNode))
            tables += batch
            for table in batch:
                self._done(table)
        return tables

    def _done(self, node: Node) -> None:
        for child in node.children:
            if child in self._waiting:
                self._waiting[child] -= 1
                if not self._waiting[child]:
                    heapq.heappush(self._ready, (child.rank, child))


def _in_thread(node: Node, work: Work, finished: SimpleQueue[tuple[Node, Any]]) -> None:
    def run() -> None:
        try:
            finished.put((node, work()))
        except BaseException as error:
            finished.put((node, error))

    Thread(target=run, name=f"pipeline {node.name}", daemon=True).start()
