"""Taking back the slots that a tick with a time in the future has used up."""

from __future__ import annotations

import math

from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.status.health import is_ahead


def rewind(graph: Graph, ledger: Ledger, now: float) -> list[str]:
    """Put each pipeline that is ahead back to its last slot up to `now`, and name them."""
    rewound = []
    with ledger.transaction(durable=True):
        for name, state in ledger.states().items():
            node, cursor = graph.pipelines.get(name), state.cursor
            if node and cursor and is_ahead(node, state, now):
                last = ledger.last_attempt(name, math.floor(now))
                served = int(last.slot.timestamp()) if last else None
                back = cursor._replace(position=served or math.floor(now), served=served)
                reached = max(cursor.position, state.rewound or 0)
                ledger.save(name, state._replace(cursor=back, rewound=reached))
                rewound.append(name)
    return rewound
