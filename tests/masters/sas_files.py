"""Writes SAS files for tests: xpt through pyreadstat, and a minimal sas7bdat of our own."""

import itertools
import struct

import polars as pl
import pyreadstat

MAGIC = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
PLAIN, FORWARDED, COMPRESSED, DELETED, MOVED = 0, 3, 4, 5, 6


def write_xpt(path, columns, *, labels=None, formats=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame = pl.DataFrame(columns, strict=False)
    pyreadstat.write_xport(frame, path, column_labels=labels, variable_format=formats)
    return path


def number(value):
    """A double, or a missing value: None, or a letter for a special one."""
    if value is None or isinstance(value, str):
        tag = 1 if value is None else 0 if value == "_" else 2 + ord(value) - ord("A")
        return bytes([0, 0, 0, 0, 0, ~tag & 0xFF, 0xFF, 0xFF])
    return struct.pack("<d", value)


def write_sas7bdat(path, columns, rows, *, deleted=(), compress=False, moved=(), page_size=1024):
    """A 32-bit little-endian file. `columns` lists (name, text width or None, format).

    `rows` holds tuples, or rows already packed as bytes. `deleted` and `moved` are row numbers.
    """
    packed = [row if isinstance(row, bytes) else _pack(columns, row) for row in rows]
    length = sum(width or 8 for _, width, _ in columns)
    descriptions = _descriptions(columns, length, len(packed), len(deleted), compress)
    pages = _subheader_pages([(PLAIN, 0, block) for block in descriptions], page_size)
    if compress:
        entries = [
            (DELETED if n in deleted else COMPRESSED, 1, _run_length(row))
            for n, row in enumerate(packed)
        ]
        per_page = (page_size - 24) // (len(_run_length(bytes(length))) + 12)
        last = len(pages) + -(-len(packed) // per_page) + 1
        elsewhere = [(MOVED, 1, entries[n][2]) for n in moved]
        for place, n in enumerate(moved, 1):
            entries[n] = (FORWARDED, 1, (last, place))
        for group in [*_chunks(entries, per_page), *filter(None, [elsewhere])]:
            pages.append(_subheader_page(group, page_size))
    else:
        for group in _chunks(list(enumerate(packed)), (page_size - 56) // length):
            gone = sum(1 << 255 - at for at, (n, _) in enumerate(group) if n in deleted)
            head = struct.pack("<16xHHH2x", 0x180 if gone else 0x100, len(group), 0)
            body = b"".join(row for _, row in group) + gone.to_bytes(32, "big")
            pages.append((head + body).ljust(page_size, b"\0"))
    header = bytearray(MAGIC.ljust(1024, b"\0"))
    header[32:40], header[70], header[84:92] = b"\x22\x22\0\x22\x22\x01\x021", 20, b"SAS FILE"
    struct.pack_into("<III", header, 196, 1024, page_size, len(pages))
    header[216:224] = b"9.0401M0"
    with path.open("wb") as file:
        file.writelines([header, *pages])
    return path


def _pack(columns, row):
    return b"".join(
        (value or "").encode().ljust(width) if width else number(value)
        for (_, width, _), value in zip(columns, row, strict=True)
    )


def _descriptions(columns, length, rows, deleted, compress):
    text = bytearray(8)

    def reference(word):
        at = len(text)
        text.extend(word.encode().ljust(-(-len(word) // 4) * 4))
        return struct.pack("<HHH", 0, at if word else 0, len(word))

    def sized(signature, body):
        return struct.pack("<IH6x", signature, len(body) + 8) + body + bytes(8)

    row_size = bytearray(b"\xf7" * 4 + bytes(476))
    struct.pack_into("<III", row_size, 20, length, rows, deleted)
    row_size[-118:-112] = reference("SASYZCRL" if compress else "")
    names = b"".join(reference(name) + bytes(2) for name, _, _ in columns)
    offsets = itertools.accumulate((width or 8 for _, width, _ in columns), initial=0)
    attributes = b"".join(
        struct.pack("<IIHBx", offset, width or 8, 0, 2 if width else 1)
        for (_, width, _), offset in zip(columns, offsets, strict=False)
    )
    formats = [
        struct.pack("<I30x", 0xFFFFFBFE) + reference(shown or "") + bytes(12)
        for _, _, shown in columns
    ]
    return [
        bytes(row_size),
        b"\xf6" * 4 + struct.pack("<I4x", len(columns)),
        sized(0xFFFFFFFD, bytes(text[8:])),
        sized(0xFFFFFFFF, names),
        sized(0xFFFFFFFC, attributes),
        *formats,
    ]


def _run_length(row):
    return b"".join(bytes([0x80 + len(part) - 1]) + part for part in _chunks(row, 16))


def _chunks(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def _subheader_pages(entries, page_size):
    groups, used = [[]], 24
    for entry in entries:
        if used + 12 + len(entry[2]) > page_size:
            groups.append([])
            used = 24
        groups[-1].append(entry)
        used += 12 + len(entry[2])
    return [_subheader_page(group, page_size) for group in groups]


def _subheader_page(entries, page_size):
    page, end = bytearray(page_size), page_size
    struct.pack_into("<HHH", page, 16, 0, len(entries), len(entries))
    for at, (storage, is_row, content) in enumerate(entries):
        target = content
        if storage != FORWARDED:
            end -= len(content)
            page[end : end + len(content)], target = content, (end, len(content))
        struct.pack_into("<IIBB", page, 24 + 12 * at, *target, storage, is_row)
    return bytes(page)
