"""The pattern of a `tw.folder`: lists the files that match it, and splits their names."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path, PurePath
from typing import NamedTuple

from tablewright.errors import DefinitionError

AS_OF, FILE = "as_of", "file"
NO_STAMP = "0 0 0"  # of a link that cannot be followed
_WILDCARD = re.compile(r"(\*+|\{[^{}*]+\})")
_SUFFIX = re.compile(r"(\.\w+)+\Z")
# Hidden files, Office's lock files, and what downloads and editors call an unfinished file.
_PASSED_OVER_STARTS = (".", "~$")
_PASSED_OVER_ENDS = (".tmp", ".part", ".partial", ".filepart", ".crdownload", "~", "thumbs.db")


class FolderListing(NamedTuple):
    """The `stamp` of each matching file, and the `others` that were seen beside them.

    Names are paths from the pattern's base, with forward slashes.
    """

    files: dict[str, str]
    others: list[str]


class FilePattern:
    """A `base` folder, and the `parts` of the path below it. With `single`, a plain path."""

    def __init__(self, text: str, *, single: bool = False) -> None:
        parts = PurePath(text).parts
        wild = [n for n, part in enumerate(parts) if not single and re.search(r"[*{}]", part)]
        first = wild[0] if wild else len(parts) - 1
        self.base, self.parts, self.single = Path(*parts[:first]), parts[first:], single
        self.text = "/".join(self.parts)
        wildcards = [] if single else _WILDCARD.findall(self.text)
        self.names = tuple(dict.fromkeys(each[1:-1] for each in wildcards if each[0] == "{"))
        self.has_star = any(each[0] == "*" for each in wildcards)
        if not single and (fault := self._fault()):
            raise DefinitionError(f"The pattern {text!r} {fault}.")

    def scan(self, root: Path) -> FolderListing:
        """List the files. Raises `OSError` if the base is missing, or a folder cannot be read."""
        listing = FolderListing({}, [])
        if self.single:
            listing.files[self.text] = stamp(os.stat(root / self.base / self.text))
        else:
            self._scan(str(root / self.base), "", 0, listing)
        return listing

    def readings(self, name: str) -> list[dict[str, str]]:
        """The ways to split a name: with each wildcard as short, and as long, as can be."""
        found: list[dict[str, str]] = []
        for repeat in ("?", "") if not self.single else ():
            if match := re.fullmatch(self._regex(self.text, repeat), name, re.DOTALL):
                values = dict(zip(self.names, match.groups(), strict=True))
                if self.has_star:
                    values[FILE] = self._undated(match)
                if values not in found:
                    found.append(values)
        return [{}] if self.single else found

    def almost_matches(self, name: str) -> bool:
        """Whether a name would match but for its case, its separators or its suffix."""
        parts = self.parts if "**" in self.parts else self.parts[: name.count("/") + 1]
        loose = ""
        for piece in _WILDCARD.split(_SUFFIX.sub("", "/".join(parts)).replace("**/", "**")):
            words = map(re.escape, re.split(r"[-_. ]+", piece))
            loose += ".*" if _WILDCARD.fullmatch(piece) else "[-_. ]*".join(words)
        return bool(re.fullmatch(rf"{loose}( ?\(\d+\))?(\.\w+)*", name, re.IGNORECASE))

    def _scan(self, folder: str, prefix: str, depth: int, listing: FolderListing) -> None:
        recursive = self.parts[depth] == "**"
        here = depth + recursive
        matches = re.compile(self._regex(self.parts[here], "?"), re.DOTALL).fullmatch
        is_last = here == len(self.parts) - 1
        for entry in _entries(folder):
            name = prefix + entry.name
            try:
                if recursive and entry.is_dir(follow_symlinks=False):
                    self._scan(f"{folder}/{entry.name}", f"{name}/", depth, listing)
                if not matches(entry.name):
                    if entry.is_file() if is_last else entry.is_dir() and not recursive:
                        listing.others.append(name)
                elif is_last and entry.is_file():
                    listing.files[name] = stamp(entry.stat())
                elif not is_last and entry.is_dir():
                    self._scan(f"{folder}/{entry.name}", f"{name}/", here + 1, listing)
            except FileNotFoundError:
                continue  # it was removed just now
            except OSError:
                if recursive or not is_last:
                    raise
                if matches(entry.name):
                    listing.files[name] = NO_STAMP

    def _regex(self, text: str, repeat: str) -> str:
        suffix = _SUFFIX.search(text) if text.endswith(self.parts[-1]) else None
        regex, seen = "", list[str]()
        for piece in re.split(
            r"(\*\*/|\*|\{[^{}*]+\})", text[: suffix.start()] if suffix else text
        ):
            if piece == "**/":
                regex += f"(?:[^/]+/)*{repeat}"
            elif piece == "*":
                regex += f"[^/]*{repeat}"
            elif piece in seen:
                regex += f"(?:\\{seen.index(piece) + 1})"
            elif piece.startswith("{"):
                regex += f"([^/]+{repeat})"
                seen.append(piece)
            else:
                regex += re.escape(piece)
        return f"{regex}(?i:{re.escape(suffix[0])})" if suffix else regex

    def _undated(self, match: re.Match[str]) -> str:
        """The name without its date, so that a file's vintages have one scope."""
        if AS_OF not in self.names:
            return match[0]
        return match[0].replace(match[self.names.index(AS_OF) + 1], f"{{{AS_OF}}}")

    def _fault(self) -> str | None:
        if re.search(r"[{}]", _WILDCARD.sub("", self.text)) or "/" in "".join(self.names):
            return "has a brace that is not part of a {name}"
        if not self.names and not self.has_star:
            return 'has no * or {name}, as "inbox/*.csv" has. For one file, use tw.file'
        if "**" in self.parts[-1] or any("**" in p and p != "**" for p in self.parts):
            return 'can have ** only for folders, as in "inbox/**/*.csv"'
        if "}{" in self.text or "}*" in self.text or "*{" in self.text or "**/**" in self.text:
            return "needs a separator between two wildcards"
        if self.has_star and FILE in map(str.lower, self.names):
            return "has a *, which fills the column file, and so cannot have {file} too"
        return None


def stamp(status: os.stat_result) -> str:
    """What changes with a file's content. No program can put the last of these times back."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    # Given a descriptor, the system does not look up the whole path again for each file.
    with ExitStack() as stack:
        place: str | int = folder
        if os.scandir in os.supports_fd:
            stack.callback(os.close, place := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
        for entry in stack.enter_context(os.scandir(place)):
            name = entry.name.lower()
            if not name.startswith(_PASSED_OVER_STARTS) and not name.endswith(_PASSED_OVER_ENDS):
                yield entry
