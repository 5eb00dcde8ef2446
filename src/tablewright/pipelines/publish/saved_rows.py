"""Staged files that outlive the run that wrote them."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.types import widens
from tablewright.engines.types import arrow_schema
from tablewright.pipelines.calls.returned_rows import Piece, Shape, new_file, write_file
from tablewright.pipelines.publish.folder_swap import sync_file
from tablewright.pipelines.publish.staging import Pile

_FOOTER_KEY = b"tablewright"


class Kept(NamedTuple):
    """Rows read back, with their age in seconds and the facts that were kept with them."""

    piece: Piece
    age: float
    facts: dict[str, Any]

    def fits(self, shape: Shape) -> bool:
        """Whether rows staged under an earlier declaration have the columns of the present one."""
        held = self.piece.columns
        if not self.piece.rows:
            return True
        if shape.columns.keys() - held.keys():
            return False
        if shape.extra == "error" and held.keys() - shape.columns.keys():
            return False
        typed = shape.columns.keys() - self.piece.untyped
        return all(widens(held[name], shape.columns[name]) for name in typed)


def keep(pile: Pile, path: Path, **facts: Any) -> None:
    facts |= {"columns": pile.columns, "untyped": sorted(pile.untyped)}
    schema, footer = arrow_schema(pile.columns), {_FOOTER_KEY: json.dumps(facts)}
    settle(write_file(new_file(path.parent), pile.tables(), schema, footer), path)


def read_kept(path: Path) -> Kept | None:
    """None if the file is missing or damaged."""
    try:
        footer, written = pq.read_metadata(path), path.stat().st_mtime
    except (OSError, pa.ArrowException):
        return None
    facts = json.loads(footer.metadata[_FOOTER_KEY])
    piece = Piece(facts["columns"], footer.num_rows, path, frozenset(facts["untyped"]))
    return Kept(piece, time.time() - written, facts)


def settle(draft: Path, path: Path) -> None:
    """Give a file its name only once its bytes would survive a power cut."""
    sync_file(draft)
    os.replace(draft, path)
