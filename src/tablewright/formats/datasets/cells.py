"""What the decoders of all datasets share: raw cells, and the call to pyreadstat."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO, ClassVar

import pyarrow as pa

from tablewright.declarations.extras import needs_extra
from tablewright.declarations.labels import Language

with needs_extra("sas", "Reading SAS, Stata and SPSS files"):
    import numpy as np
    import pyreadstat as pyreadstat

PIECE_BYTES = 24 * 2**20
"""How much of a file is decoded at once. As Python objects it takes about five times that."""


class UnreadableFile(Exception):
    """The message continues "the file cannot be read: ..."."""


@dataclass(frozen=True)
class Cells:
    """Part of one column: doubles or text, and the code of each special missing value."""

    values: pa.Array
    special: pa.Array | None = None


class Decoder(ABC):
    """An open file of one format. `metadata` is pyreadstat's."""

    language: ClassVar[Language]
    metadata: Any
    rows: int

    def __init__(self, file: BinaryIO, encoding: str | None) -> None:
        self._file, self._encoding = file, encoding

    @abstractmethod
    def read(self, names: Sequence[str]) -> Iterator[list[Cells]]:
        """Yield the cells of these columns, a bounded number of rows at a time."""

    def _parse(self, read: Callable[..., Any], file: BinaryIO, **options: Any) -> Any:
        file.seek(0)
        return read(
            file,
            # iconv spells euc_kr as euc-kr.
            encoding=self._encoding and self._encoding.replace("_", "-"),
            output_format="dict",
            disable_datetime_conversion=True,
            user_missing=True,
            **options,
        )

    def _cells(
        self, read: Callable[..., Any], file: BinaryIO, names: Sequence[str], **options: Any
    ) -> list[Cells]:
        kinds = self.metadata.readstat_variable_types
        subset = list(names) if len(names) < len(kinds) else None
        values, found = self._parse(read, file, usecols=subset, **options)
        return [
            Cells(pa.array(values.pop(name), pa.string()))
            if kinds[name] == "string"
            else _numbers(values.pop(name), name in found.missing_user_values)
            for name in names
        ]


def rows_in_piece(row_bytes: int, columns: int) -> int:
    return max(PIECE_BYTES // max(row_bytes, 8 * columns), 1)


def _numbers(values: list[Any], has_letters: bool) -> Cells:
    if not has_letters:
        return Cells(pa.array(values, pa.float64()))
    numbers = np.array(values, object)
    is_letter = np.frompyfunc(isinstance, 2, 1)(numbers, np.array(str, object)).astype(bool)
    codes = np.full(len(numbers), None, object)
    codes[is_letter], numbers[is_letter] = "." + numbers[is_letter], None
    return Cells(pa.array(numbers, pa.float64()), pa.array(codes, pa.string()))
