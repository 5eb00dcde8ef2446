"""Finds which release of its parent master a build read.

A program can be edited after it ran, so the order of trust is: log, program, `master.yml`.
"""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from tablewright.errors import MasterError
from tablewright.masters.config import MasterConfig
from tablewright.masters.sas.log import accesses
from tablewright.masters.sas.program import members_read, writes_member

LOG_WINDOW = timedelta(hours=6)


@dataclass(frozen=True)
class Lineage:
    """`source` is `log`, `program`, `declared`, `unknown`, or `none` without a parent."""

    source: str
    release: str | None = None
    evidence: str | None = None


def find_lineage(config: MasterConfig, build: Path, *, is_current: bool) -> Lineage:
    if config.parent is None:
        return Lineage("none")
    libref = config.parent.libref.lower()
    source, (evidence, members) = "log", _logged_reads(config, build, libref)
    if not members and is_current and config.build_program.exists():
        source, evidence = "program", config.build_program.name
        program, own = config.program_text(), build.stem.lower()
        members = members_read(program, libref)
        # The parent's file may have the build's own name, unless the two share a library.
        if writes_member(program, libref, own):
            members.discard(own)
    by_macro = any("&" in member or "%" in member for member in members)
    listed = ", ".join(f"{libref}.{member}" for member in sorted(members))
    declared = config.declared_release if is_current else None
    if declared and members and not by_macro and declared not in members:
        raise MasterError(
            f"{config.path.name} declares the parent release {declared}, but {evidence} says that "
            f"{build.name} read {listed}. Correct or remove parent_release."
        )
    if len(members) == 1 and not by_macro:
        return Lineage(source, members.pop(), evidence)
    if declared:
        return Lineage("declared", declared, config.path.name)
    if not is_current:
        return Lineage("unknown")
    found = f"{evidence} reads {listed}" if members else f"no log or program reads from {libref}"
    raise MasterError(
        f"Which release of {config.parent.master} {build.name} was built from is undecided: "
        f"{found}. Set parent_release in {config.path.name}."
    )


def _logged_reads(config: MasterConfig, build: Path, libref: str) -> tuple[str | None, set[str]]:
    """Return the earliest log that wrote the build, and the parent's members read by then."""
    member = build.stem.lower()
    for log in _logs_after(build, {build.parent, config.build_program.parent}):
        read: list[str] = []
        read_when_written, own = None, set()
        with log.open("rb") as lines:
            for access in accesses(lines):
                if access.verb == "read" and access.libref == libref:
                    read.append(access.member)
                elif access.verb == "wrote" and access.member == member and access.libref != "work":
                    read_when_written = len(read)
                    own |= {member} if access.libref == libref else set()
        if read_when_written is not None:
            return log.name, set(read[:read_when_written]) - own
    return None, set()


def _logs_after(build: Path, folders: set[Path]) -> list[Path]:
    built = build.stat().st_mtime
    delays = [
        (log.stat().st_mtime - built, log)
        for folder in folders
        for log in folder.glob("*.[lL][oO][gG]")
        if log.is_file()
    ]
    return [log for delay, log in sorted(delays) if 0 <= delay <= LOG_WINDOW.total_seconds()]
