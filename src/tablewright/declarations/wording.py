"""Wording shared by the messages of every layer."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def first_few(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Return the first `most` items and a count of the rest, such as "a, b and 3 more"."""
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if items[most:] else "")


def left_out(barred: int) -> str:
    """Say how many rows a write dropped because of `forget`."""
    return f"left out {counted(barred, 'row')} of forgotten people"
