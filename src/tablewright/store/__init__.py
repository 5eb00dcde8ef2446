"""The public store and its table handles: a thin front for the packages below."""

from tablewright.store.handle import TableHandle
from tablewright.store.store import Store

__all__ = ["Store", "TableHandle"]
