"""The reports of a refresh, table by table. No report shows a row."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, is_dataclass
from typing import Any, NamedTuple

from tablewright.declarations.names import fold, table_name
from tablewright.declarations.wording import counted, left_out
from tablewright.errors import Error, NotFoundError, PreconditionError


@dataclass(frozen=True)
class Discharged:
    """How a condition was established: `schema`, `upstream`, `proof`, or `data` on `rows` rows."""

    table: str
    condition: str
    how: str
    rows: int = 0

    def __str__(self) -> str:
        how = f"checked on {counted(self.rows, 'row')}" if self.how == "data" else f"by {self.how}"
        return f"{self.table}: {self.condition}, {how}"


@dataclass(frozen=True)
class SourceChange:
    """The rows added to and removed from a source since the last refresh."""

    table: str
    from_version: int | None
    to_version: int
    rows_in: int
    rows_out: int

    def __str__(self) -> str:
        if self.from_version is None:
            return f"{self.table} v{self.to_version}"
        versions = f"v{self.from_version}→v{self.to_version}"
        return f"{self.table} {versions} (+{self.rows_in} −{self.rows_out})"


@dataclass
class RefreshReport:
    """One batch of changes: `strategy` is `incremental`, `full` or `unchanged`."""

    sources: list[SourceChange]
    strategy: str
    reason: str
    preconditions: list[Discharged] = field(default_factory=list)
    postconditions: list[Discharged] = field(default_factory=list)

    def __str__(self) -> str:
        parts = [str(s) for s in self.sources if s.from_version != s.to_version]
        for label, done in (("requires", self.preconditions), ("ensures", self.postconditions)):
            checked: dict[str, int] = {}
            for check in done:
                if check.how == "data":
                    checked[check.table] = max(checked.get(check.table, 0), check.rows)
            if checked:
                parts.append(f"{label} checked on {counted(sum(checked.values()), 'row')}")
        if self.strategy == "full":
            parts.append(f"recomputed ({self.reason})")
        return ", ".join(parts) or "unchanged"


@dataclass(frozen=True)
class SinkWrite:
    """The write to the node's table: `created`, `merge`, `overwrite`, `replace` or `skipped`."""

    mode: str
    version: int | None
    inserted: int = 0
    deleted: int = 0

    def __str__(self) -> str:
        if self.mode == "skipped":
            return "nothing to write"
        return f"{self.mode} v{self.version}: +{self.inserted} −{self.deleted}"


class Notice(NamedTuple):
    """Something wrong with a source that did not stop its load, in the words of a finding."""

    condition: str
    brief: str
    detail: str
    advice: str


@dataclass(frozen=True)
class FileReport:
    """The files of a source, by name. `set_aside` has each one's error.

    The rows of those that are `gone` were kept, and of those `removed` deleted. The `unmatched`
    almost match the pattern.
    """

    loaded: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    set_aside: dict[str, str] = field(default_factory=dict)
    gone: list[str] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        done = {"loaded": self.loaded, "removed": self.removed, "still being written": self.waiting}
        return ", ".join(f"{counted(len(n), 'file')} {what}" for what, n in done.items() if n)


@dataclass(repr=False)
class StageRefresh:
    """What a refresh did to one table.

    `strategy` and `reason` are set even where `report` is None. `waiting_for` names the failed or
    held node that kept this one from running.
    """

    node: str
    transform: str | None = None
    started: str | None = None
    strategy: str = "unchanged"
    reason: str = ""
    report: RefreshReport | None = None
    write: SinkWrite | None = None
    preconditions: list[Discharged] = field(default_factory=list)
    postconditions: list[Discharged] = field(default_factory=list)
    retention: list[Any] = field(default_factory=list)
    route: Any = None
    quarantine: list[Any] = field(default_factory=list)
    quarantined: int = 0
    quarantine_table: str | None = None
    held: str | None = None
    held_error: PreconditionError | None = None
    error: Error | None = None
    waiting_for: str | None = None
    schema_changed: bool = False
    # Why every refresh recomputes the whole query.
    not_maintained: str | None = None
    # The rows that an earlier release had got wrong.
    repaired: int = 0
    # What an audit could not verify.
    unverified: str | None = None
    # The source's rows that a mirror left out, because they are of forgotten people.
    barred: int = 0
    files: FileReport | None = None
    notices: list[Notice] = field(default_factory=list)
    # Whether the source delivered anything, which `stale_after` counts from.
    is_load: bool = True
    # False if a source has more to load, although it may not change again.
    is_settled: bool = True

    @property
    def heading(self) -> str:
        return f"{self.transform} → {self.node}" if self.transform else self.node

    @property
    def outcome(self) -> str:
        """`failed`, `held`, `bad files`, `quarantined` or `ok`."""
        if self.error is not None:
            return "failed"
        if self.held is not None:
            return "held"
        if self.files and self.files.set_aside:
            return "bad files"
        return "quarantined" if self.quarantined else "ok"

    @property
    def notable(self) -> list[str]:
        """The reasons, if any, to print the whole report and not one line."""
        mode = self.write.mode if self.write else None
        reasons = {
            "failure": self.error is not None,
            "first computation": mode == "created",
            "recompute": self.strategy == "full" and mode not in ("created", None),
            "repair": bool(self.repaired),
            "schema change": self.schema_changed,
            "overwrite": mode == "overwrite",
            "incomplete audit": self.unverified is not None,
            "hold": self.held is not None,
            "quarantine movement": bool(self._movements),
            "notice": bool(self.notices),
        }
        return [reason for reason, applies in reasons.items() if applies]

    @property
    def _movements(self) -> list[Any]:
        return [q for q in self.quarantine if q.quarantined or q.released or q.deleted]

    @property
    def _files(self) -> str:
        return str(self.files or "")

    def summary(self) -> str:
        """One line, unless something is notable."""
        if self.notable:
            return str(self)
        parts = [str(self.report) if self.report else self.started or self._files or "unchanged"]
        if self.write is None:
            parts = [f"not refreshed: {self.reason}"] if self.reason else parts
        elif self.strategy != "unchanged":
            parts.append(str(self.write))
        if self.quarantined:
            parts.append(f"{self.quarantined} quarantined")
        if self.barred:
            parts.append(left_out(self.barred))
        return f"{self.heading}: {', '.join(parts)}"

    def __str__(self) -> str:
        aside = (
            self.quarantined and f"{counted(self.quarantined, 'row')} in {self.quarantine_table}"
        )
        wrong = f"{counted(self.repaired, 'row')} that an earlier release got wrong"
        lines: list[tuple[str, object]] = [
            ("start", self.started),
            ("plan", not self.report and self.not_maintained),
            ("repaired", self.repaired and wrong),
            ("route", self.route),
            *(("requires", discharged) for discharged in self.preconditions),
            *(("ensures", discharged) for discharged in self.postconditions),
            ("batch", self.report),
            ("files", self._files),
            *((notice.condition, not self.error and notice.detail) for notice in self.notices),
            *(("quarantine", moved) for moved in self._movements),
            ("quarantined", aside),
            ("not verified", self.unverified),
            ("held", self.held),
            ("failed", self.error),
            ("write", self.write),
            ("barred", self.barred and left_out(self.barred)),
            *(("retention", kept) for kept in self.retention),
        ]
        return "\n".join([self.heading, *(f"  {label}: {text}" for label, text in lines if text)])

    __repr__ = __str__

    def to_dict(self) -> dict[str, Any]:
        derived = {"heading": self.heading, "outcome": self.outcome, "notable": self.notable}
        document: dict[str, Any] = json.loads(json.dumps(vars(self) | derived, default=_plain))
        return document


@dataclass(repr=False)
class Refresh:
    """The reports of one refresh, upstream first. Index it by name or declaration."""

    stages: list[StageRefresh] = field(default_factory=list)

    def __getitem__(self, node: Any) -> StageRefresh:
        name = table_name(node)
        for stage in self.stages:
            if fold(stage.node) == fold(name):
                return stage
        raise NotFoundError(f"{name!r} was not part of this refresh.")

    def __contains__(self, node: Any) -> bool:
        return any(fold(stage.node) == fold(table_name(node)) for stage in self.stages)

    def __iter__(self) -> Iterator[StageRefresh]:
        return iter(self.stages)

    def __len__(self) -> int:
        return len(self.stages)

    @property
    def ok(self) -> bool:
        """Whether no node failed or was held, and no file is set aside."""
        return all(stage.outcome in ("ok", "quarantined") for stage in self.stages)

    def summary(self) -> str:
        return "\n".join(stage.summary() for stage in self.stages)

    __str__ = __repr__ = summary

    def to_dict(self) -> dict[str, Any]:
        return {stage.node: stage.to_dict() for stage in self.stages}

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), ensure_ascii=False, indent=2)


def _plain(value: Any) -> Any:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)
