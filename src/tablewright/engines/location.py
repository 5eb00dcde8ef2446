"""Where a store is. Imports nothing heavy, so an idle tick can use it."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from tablewright.errors import DefinitionError

CATALOG_SCHEMA = "_tablewright"
# The advisory lock under which a server's store, or its ledger, is created.
CREATION_LOCK = 0x7461626C65777269
_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


class Location(NamedTuple):
    """A PostgreSQL URL, or the absolute path of a DuckDB file."""

    url: str
    is_postgres: bool

    @classmethod
    def parse(cls, url: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(url, Location):
            return url
        text = os.fspath(url)
        scheme = _SCHEME.match(text)
        if scheme and scheme[1] in ("postgresql", "postgres"):
            return cls(text, True)
        if scheme or not text or text.startswith(":memory:") or "password=" in text:
            raise DefinitionError(
                "A store is the path of a DuckDB file, or a URL that starts with postgresql://."
            )
        return cls(os.path.realpath(os.path.expanduser(text)), False)

    @property
    def path(self) -> Path:
        return Path(self.url)

    @property
    def wal(self) -> Path:
        """A file's write-ahead log. DuckDB takes what follows a `?` for a URL's query."""
        name, mark, rest = self.path.name.partition("?")
        return self.path.with_name(f"{name}.wal{mark}{rest}")

    @property
    def engine_title(self) -> str:
        """The engine's name, for people to read."""
        return "PostgreSQL" if self.is_postgres else "DuckDB"

    @property
    def is_missing(self) -> bool:
        """Whether the file does not exist. Always false for a server, which is not contacted."""
        return not self.is_postgres and not self.path.exists()

    @property
    def display(self) -> str:
        """The address without its password."""
        if not self.is_postgres:
            return self.url
        shown = re.sub(r"(?i)([?&](?:ssl)?password=)[^&]*", r"\1***", self.url)
        return re.sub(r"(://[^:/@]*):.*@", r"\1:***@", shown)

    @property
    def side_folder(self) -> Path:
        """This machine's files for the store: beside a DuckDB file, else in the user's home.

        The folder is created by whoever first writes to it. A server's is named after the address,
        which has many spellings, so it holds only caches. For rows, see `staging.py`.
        """
        if not self.is_postgres:
            return Path(self.url + ".tw")
        home = os.environ.get("TABLEWRIGHT_HOME") or Path.home() / ".tablewright"
        return Path(home) / name_digest(self.display)[:16]

    def __repr__(self) -> str:
        return f"Location({self.display!r})"


def put_in_place(written: Path, path: Path) -> None:
    """Move a finished database file to its path, after flushing it to disk."""
    with written.open("r+b") as file:
        os.fsync(file.fileno())
    written.replace(path)


def name_digest(text: str) -> str:
    import hashlib

    return hashlib.sha256(text.encode()).hexdigest()
