"""`tw.folder`, and what a `tw.file` becomes as a table's source or sink."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

from tablewright.declarations.file_pattern import AS_OF, FILE, FilePattern, stamp
from tablewright.declarations.names import fold, suggestion
from tablewright.errors import DefinitionError

if TYPE_CHECKING:
    from tablewright.declarations.files import ReadingOptions

OnMissing = Literal["keep", "ignore", "delete"]


class FileSource:
    """The files that a table is loaded from, with their reading `options`."""

    kind = "files"

    def __init__(
        self,
        path: str,
        options: Mapping[str, Any],
        on_missing: OnMissing = "keep",
        *,
        single: bool = False,
        allow_empty: bool = False,
    ) -> None:
        self.path, self.on_missing, self.allow_empty = path, on_missing, allow_empty
        self.options = {
            name: options[name] for name in sorted(options) if options[name] is not None
        }
        self.pattern = FilePattern(path, single=single)

    def __repr__(self) -> str:
        options = self.options | ({} if self.pattern.single else {"on_missing": self.on_missing})
        options |= {"allow_empty": True} if self.allow_empty else {}
        given = [repr(self.path), *(f"{name}={value!r}" for name, value in options.items())]
        return f"{'file' if self.pattern.single else 'folder'}({', '.join(given)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileSource) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(repr(self))

    @property
    def filled(self) -> list[str]:
        """The columns that a file's name fills, and that scope its rows."""
        names = [name for name in self.pattern.names if name != AS_OF]
        return [*names, FILE] if self.pattern.has_star else names

    def address(self) -> str:
        return os.path.normpath(self.path)

    def table_columns(
        self, table: str, declared: dict[str, str] | None, vintages: bool
    ) -> dict[str, str] | None:
        if AS_OF in self.pattern.names and not vintages:
            raise DefinitionError(
                f"{table}: {{as_of}} makes each file a vintage. Declare it with vintages=True."
            )
        if declared is None:
            if self.allow_empty:
                raise DefinitionError(
                    f"{table}: allow_empty=True needs columns=, since an empty file gives no types."
                )
            return None
        folded = set(map(fold, declared))
        for name in self.pattern.names:
            if name != AS_OF and fold(name) not in folded:
                raise DefinitionError(
                    f"{table}: the pattern fills {name!r}, which is not one of its columns."
                    + suggestion(name, declared)
                )
        return declared | {name: "text" for name in self.filled if fold(name) not in folded}

    def source_signature(self, root: Path) -> object:
        from hashlib import sha256

        try:
            files, others = self.pattern.scan(root)
        except OSError as error:
            return type(error).__name__
        listed = "\0".join(sorted([*map(" ".join, files.items()), *others]))
        return sha256(listed.encode(errors="surrogatepass")).hexdigest()


class FileSink(NamedTuple):
    """A file that is kept equal to a table. `options` are those of `export`."""

    path: str
    overwrite: bool
    options: dict[str, Any]

    @property
    def kind(self) -> str:
        return "files"

    def address(self) -> str:
        return os.path.normpath(self.path)

    def sink_signature(self, root: Path) -> object:
        try:
            return stamp(os.stat(root / self.path))
        except OSError as error:
            return type(error).__name__


def folder(
    pattern: str | os.PathLike[str],
    *,
    on_missing: OnMissing = "keep",
    allow_empty: bool = False,
    **options: "Unpack[ReadingOptions]",
) -> FileSource:
    """The files to give as a table's `source=`. A refresh loads those that are new or changed.

    Args:
        pattern: A path such as "inbox/{site}_*.csv". Each `{name}` fills that column, a `*` fills
            the column `file`, and `{as_of}` makes each file a vintage. `**` is any subfolders.
        on_missing: For the rows of a file that has gone: "keep" them with a notice, keep them and
            "ignore" it, or "delete" them.
        allow_empty: Whether a file with column names and no rows is a nil return, and not bad.
        options: How to read each file, as for `tw.file`.
    """
    if not isinstance(pattern, str | os.PathLike) or "://" in os.fspath(pattern):
        raise DefinitionError('tw.folder takes a path on this machine, such as "inbox/*.csv".')
    if on_missing not in ("keep", "ignore", "delete"):
        raise DefinitionError(f"on_missing is 'keep', 'ignore' or 'delete', not {on_missing!r}.")
    path = os.path.expanduser(pattern)
    checked: dict[str, Any] = {}
    if options:
        from tablewright.declarations.files import checked_options, file

        checked = checked_options(options)
        if "format" in checked or Path(path).suffix[1:].isalnum():
            file(path, **checked)  # refuses an option of another format
    return FileSource(path, checked, on_missing, allow_empty=allow_empty)
