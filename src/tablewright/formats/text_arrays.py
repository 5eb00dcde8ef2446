"""Works on the bytes of a text array at once, which is far faster than a regular expression a cell.

A cell's shape is the cell with its digits masked, as 11.11.1111. A column has few shapes, so a
pattern can be matched against those in place of its cells.
"""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc

_SPACES = bytes(byte for byte in range(128) if chr(byte).isspace())
_ALL_DIGITS = bytes.maketrans(b"0123456789", b"1" * 10)
_BUT_ZERO = bytes.maketrans(b"123456789", b"1" * 9)


def text_bytes(text: pa.Array) -> bytes:
    """Return the cells end to end. A NULL may add bytes of its own."""
    if not len(text):
        return b""
    _, offsets, data = text.buffers()
    bounds = memoryview(offsets)[: 4 * (text.offset + len(text) + 1)].cast("i")
    return bytes(memoryview(data or b"")[bounds[text.offset] : bounds[-1]])


def holds(data: bytes, characters: bytes) -> bool:
    """Return whether any of these single bytes occurs."""
    return any(byte in data for byte in characters)


def trimmed(text: pa.Array) -> pa.Array:
    if not (data := text_bytes(text)).isascii():
        return pc.utf8_trim_whitespace(text)
    return pc.ascii_trim(text, _SPACES.decode()) if holds(data, _SPACES) else text


def composed(text: pa.Array) -> pa.Array:
    """Join each accent to its letter, as Unicode's form NFC does."""
    data = text_bytes(text)
    # No character below U+0300, whose first byte is CC, ever changes.
    if data.isascii() or not data.translate(None, bytes(range(0xCC))):
        return text
    if unicodedata.is_normalized("NFC", data.decode()):
        return text
    distinct = text.dictionary_encode()
    return pc.utf8_normalize(distinct.dictionary, "NFC").take(distinct.indices)


def translated(text: pa.Array, table: bytes) -> pa.Array:
    """Replace single ASCII characters, by a table from `bytes.maketrans`."""
    if text.offset:
        text = pa.concat_arrays([text])
    validity, offsets, _ = text.buffers()
    data = pa.py_buffer(text_bytes(text).translate(table))
    return pa.Array.from_buffers(text.type, len(text), [validity, offsets, data])


def shapes_of(text: pa.Array) -> pa.Array:
    """Return the distinct cells, with each digit but 0 as 1."""
    return pc.unique(translated(text, _BUT_ZERO)).drop_null()


def by_shape(text: pa.Array, parse: Callable[[bytes, bytes], pa.Array]) -> pa.Array:
    """Call `parse` with each shape and its cells end to end, and return its results in order.

    Here 0 is masked too. `text` has a cell that is not NULL, and none that is empty.
    """
    shapes = translated(text, _ALL_DIGITS)
    if not text.null_count:
        first = shapes[0]
        if pc.all(pc.equal(shapes, first)).as_py():
            return parse(first.as_buffer().to_pybytes(), text_bytes(text))
    encoded = shapes.dictionary_encode()
    order = pc.sort_indices(encoded.indices).cast(pa.int64())
    grouped = text.take(order)
    counts = pc.value_counts(encoded.indices.drop_null()).field("counts").to_pylist()
    parts = [
        parse(shape.encode(), text_bytes(grouped.slice(end - count, count)))
        for shape, count, end in zip(
            encoded.dictionary.to_pylist(), counts, accumulate(counts), strict=True
        )
    ]
    parts.append(pa.nulls(text.null_count, parts[0].type))
    return pa.concat_arrays(parts).take(pc.inverse_permutation(order))


def joined(places: Sequence[bytes], count: int) -> pa.Array:
    """Build text of one width. Each place is a byte for each cell, or one byte for them all."""
    data = bytearray(place[0] for place in places) * count
    for position, place in enumerate(places):
        if len(place) > 1:
            data[position :: len(places)] = place
    fixed = pa.Array.from_buffers(pa.binary(len(places)), count, [None, pa.py_buffer(data)])
    return fixed.cast(pa.binary()).view(pa.string())
