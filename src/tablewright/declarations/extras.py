"""Reports a missing optional dependency, with the extra that installs it."""

from collections.abc import Iterator
from contextlib import contextmanager

from tablewright.errors import Error


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the import of an optional package, so that its absence says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(
            f"{purpose} needs the package {error.name!r}. "
            f"Install Tablewright with the extra [{extra}]."
        ) from None
