"""Stable hashes of Python values: equal values hash alike in every process."""

import dataclasses
import hashlib
import os
from collections.abc import Iterator, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from pathlib import Path, PurePath
from types import FunctionType
from typing import Any
from uuid import UUID

_SCALARS = (type(None), int, float, complex, str, date, time, timedelta, Decimal, Fraction, UUID)


class UnhashableError(Exception):
    """A value cannot be compared with an earlier run's. The message is its type's name."""


def digest(value: Any, *, contents: bool = False) -> str:
    """Return the hash of a value. With `contents`, a path's hash includes its file's bytes."""
    hashed = hashlib.sha256()
    for part in _parts(value, contents):
        hashed.update(b"%d:" % len(part))
        hashed.update(part)
    return hashed.hexdigest()[:32]


def file_digest(path: str | os.PathLike[str]) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _parts(value: Any, contents: bool) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, (*_SCALARS, Enum, PurePath, range)):
        yield str(value).encode(errors="surrogatepass")
        if contents and _may_be_path(value) and os.path.exists(str(value)):
            if not os.path.isfile(str(value)):
                raise UnhashableError("folder")
            yield file_digest(Path(str(value))).encode()
    elif isinstance(value, bytes | bytearray):
        yield bytes(value)
    elif isinstance(value, list | tuple):
        yield b"%d" % len(value)
        for item in value:
            yield from _parts(item, contents)
    elif isinstance(value, Mapping | set | frozenset):
        items = value.items() if isinstance(value, Mapping) else value
        yield "".join(sorted(digest(item, contents=contents) for item in items)).encode()
    elif isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
        yield f"{value.__module__}.{value.__qualname__}".encode()
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from _parts([getattr(value, field.name) for field in fields], contents)
    elif _is_frame(value):
        yield _frame_bytes(value)
    elif type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        yield from _parts(value.tolist(), contents)
    else:
        raise UnhashableError(type(value).__name__)


def _may_be_path(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) > 2 and ("." in value or "/" in value or "\\" in value)
    return isinstance(value, PurePath)


def _is_frame(value: Any) -> bool:
    """Return whether this is a frame that can be read twice. One-time streams have no length."""
    kind = type(value)
    repeatable = hasattr(kind, "__len__") or hasattr(kind, "pinned")
    return repeatable and hasattr(kind, "__arrow_c_stream__")


def _frame_bytes(frame: Any) -> bytes:
    """Hash a frame as Parquet, since Arrow's own buffers can differ for equal values."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    sink = pa.BufferOutputStream()
    try:
        table = pa.table({"rows": pa.chunked_array(frame)}).combine_chunks()
        pq.write_table(table, sink, compression="none", use_dictionary=False)
    except pa.ArrowException:
        raise UnhashableError(type(frame).__name__) from None
    return hashlib.sha256(sink.getvalue()).digest()
