"""A refresh, between the mirroring of outside sources and the update of outside sinks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tablewright.declarations.table import Table
from tablewright.derived.refresh import refresh as refresh_derived
from tablewright.derived.report import Refresh

if TYPE_CHECKING:
    from tablewright.store.store import Store


def refresh(store: Store, nodes: Sequence[Any], options: dict[str, Any]) -> Refresh:
    return refresh_derived(
        store.database, [n for n in nodes if not isinstance(n, Table)], **options
    )
