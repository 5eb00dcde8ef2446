"""Gives every reader a plain file: unpacks compressed ones, and saves open ones to disk."""

import bz2
import gzip
import os
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from tablewright.declarations.files import File, file_format
from tablewright.declarations.wording import first_few
from tablewright.engines.temporary import TemporaryFolder, temporary_folder_errors
from tablewright.errors import DataError, DefinitionError, LimitError

MAX_UNPACKED = 2**30
MAX_RATIO = 200
"""A file may unpack to `MAX_UNPACKED` bytes, or to this many times its size if that is more."""

_BLOCK = 2**20


@contextmanager
def plain_files(files: Sequence[File]) -> Iterator[list[File]]:
    """Yield the files with plain bytes at their paths. Temporary copies last until the exit."""
    with ExitStack() as stack:
        folder = None
        plain = []
        for number, file in enumerate(files):
            for name in file.writing:
                raise DefinitionError(f"{file}: the option {name} applies only to a sink.")
            if file.stream is not None or file.compression:
                folder = folder or stack.enter_context(TemporaryFolder())
                if file.stream is not None:
                    file = _saved(file, file.stream, folder / f"saved-{number}")
                if file.compression:
                    _require_bytes(file)
                    file = _unpacked(file, folder / f"unpacked-{number}")
            _require_bytes(file)
            plain.append(file)
        yield plain


def _require_bytes(file: File) -> None:
    path = file.path
    if not os.path.isfile(path) and not (os.path.isdir(path) and file.format == "parquet"):
        problem = "is not a regular file" if os.path.exists(path) else "does not exist"
        raise DataError(f"The file {str(file)[:500]} {problem}.")
    if not os.access(path, os.R_OK):
        raise DataError(f"There is no permission to read {file}.")
    if path.is_file() and not path.stat().st_size:
        raise DataError(f"{file} is empty, without even column names. Did its export fail?")


def _saved(file: File, stream: IO[Any], folder: Path) -> File:
    """Copy what is left of an open file, since a reader goes through it more than once."""
    try:
        is_text = isinstance(stream.read(0), str)
        if is_text and file.encoding:
            raise DefinitionError(
                f'{file} is open as text, so the option encoding has no effect. Open it with "rb".'
            )
        blocks = iter(lambda: stream.read(_BLOCK), "" if is_text else b"")
        path = _write((each.encode() if is_text else each for each in blocks), folder, file.path)
    except UnicodeError:
        raise DataError(f"{file} is not text in the encoding that it was opened with.") from None
    except (OSError, ValueError, EOFError, zlib.error) as error:
        raise DataError(f"{file} could not be read: {error}.") from None
    if not path.stat().st_size:
        raise DataError(f"{file} is empty, or is at its end. To read it again, call seek(0).")
    # These have the packed file's name, but give what is in it.
    unpacks = is_text or isinstance(stream, gzip.GzipFile | bz2.BZ2File)
    return replace(file, path=path, stream=None, compression=None if unpacks else file.compression)


def _unpacked(file: File, folder: Path) -> File:
    limit = max(MAX_UNPACKED, MAX_RATIO * file.path.stat().st_size)
    try:
        if file.compression != "zip":
            with pa.CompressedInputStream(pa.OSFile(str(file.path)), file.compression) as stream:
                path = _write(_blocks(stream, limit, file), folder, file.path.with_suffix(""))
            return replace(file, path=path, compression=None)
        with zipfile.ZipFile(file.path) as archive:
            member = _only_member(archive, file)
            name = Path(member.filename)
            format = file.format or file_format(Path(str(file), name.name))
            with archive.open(member) as stream:
                path = _write(_blocks(stream, limit, file), folder, name)
        return replace(file, path=path, compression=None, format=format)
    except (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error):
        raise DataError(
            f"{file} is not a {file.compression} file, or is damaged or cut short."
        ) from None


def _only_member(archive: zipfile.ZipFile, file: File) -> zipfile.ZipInfo:
    members = [
        each
        for each in archive.infolist()
        # macOS adds these hidden files to the archives that it makes.
        if not each.is_dir() and not PurePosixPath(each.filename).name.startswith(("._", ".DS_"))
    ]
    if len(members) != 1:
        held = first_few([repr(each.filename[:80]) for each in members], 5) or "no file"
        raise DataError(
            f"{file} holds {held}. A zip must hold one file: unpack it, or pass zipfile's open()."
        )
    # For its other methods, zipfile cannot bound the memory that one block unpacks to.
    usual = members[0].compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
    if members[0].flag_bits & 1 or not usual:
        problem = "has a password" if members[0].flag_bits & 1 else "is not packed with deflate"
        raise DataError(f"{file} {problem}. Unpack it, and load the file in it.")
    return members[0]


def _blocks(stream: IO[bytes], limit: int, file: File) -> Iterator[bytes]:
    size = 0
    while block := stream.read(_BLOCK):
        if (size := size + len(block)) > limit:
            raise LimitError(
                f"{file} unpacks to more than {MAX_UNPACKED / 2**30:g} GiB and {MAX_RATIO} times "
                "its size. If that is right, unpack it yourself."
            )
        yield block


def _write(blocks: Iterator[bytes], folder: Path, like: Path) -> Path:
    """Write a file with the name of `like`, since some readers go by its suffix."""
    path = folder / like.name[-60:]
    for block in chain([b""], blocks):
        # Only here is an OSError the temporary folder's fault, and not the source's.
        with temporary_folder_errors():
            folder.mkdir(exist_ok=True)
            with path.open("ab") as stream:
                stream.write(block)
    return path
