"""A `Finding` is one thing that is wrong with a project, as plain data. `health.py` lists them."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from tablewright.declarations.wording import counted, first_few
from tablewright.pipelines.definition.nodes import Node, TableNode, reachable
from tablewright.pipelines.listing import cell_text
from tablewright.schedule.instants import DAY, local

# Each condition, the worst first, with its severity and what it says of its subject.
CONDITIONS = {
    "unreadable": ("problem", "is unreadable"),
    "overdue": ("problem", "is overdue"),
    "not building": ("problem", "is not building"),
    "failing": ("problem", "is failing"),
    "hung": ("problem", "seems hung"),
    "held": ("problem", "is held"),
    "bad files": ("problem", "has bad files"),
    "undeclared": ("problem", "is undeclared"),
    "exposed": ("problem", "is exposed"),
    "in use": ("notice", "is in use"),
    "not started": ("notice", "has not started"),
    "ahead": ("notice", "is ahead of the clock"),
    "missed": ("notice", "has missed slots"),
    "skipping": ("notice", "keeps skipping"),
    "blocked": ("notice", "is blocked"),
    "undone": ("notice", "lacks its last load"),
    "orphaned": ("notice", "is orphaned"),
    "missing": ("notice", "is missing"),
    "missing files": ("notice", "has missing files"),
    "unmatched files": ("notice", "has unmatched files"),
    "stale": ("notice", "is stale"),
    "quarantined": ("notice", "is quarantined"),
    "behind": ("notice", "is behind its parent master"),
    "stale corrections": ("notice", "has stale corrections"),
    "pending corrections": ("notice", "has pending corrections"),
}
_MAX_NAMES = 20


class ProjectPart(NamedTuple):
    """A pipeline, table, file or unbuilt declaration; or the project, store or ledger, unnamed."""

    kind: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" if self.name else self.kind


class Finding(NamedTuple):
    """A cause, with everything downstream that it has `affected`.

    `detail` may quote an exception's message, and so data. Nothing else does, so alerts and the
    report show `brief`. `place` is a file and line.
    """

    kind: str
    name: str
    condition: str
    brief: str
    detail: str = ""
    advice: str = ""
    commands: tuple[str, ...] = ()
    place: str = ""
    since: datetime | None = None
    affected: tuple[ProjectPart, ...] = ()

    @property
    def subject(self) -> ProjectPart:
        return ProjectPart(self.kind, self.name)

    @property
    def severity(self) -> str:
        """`problem`, which makes `status` exit with 1, or `notice`, which only deserves a look."""
        return CONDITIONS[self.condition][0]

    @property
    def is_notice(self) -> bool:
        return self.severity == "notice"

    @property
    def phrase(self) -> str:
        return CONDITIONS[self.condition][1]

    def describe(self, *, private: bool) -> list[str]:
        """Return sentences on what is wrong and what it affects. Only `private` ones quote data."""
        text = (private and self.detail) or self.brief
        sentences = [f"The {self.subject} {self.phrase}: {text}{'' if text[-1] in '.?' else '.'}"]
        if names := [subject.name for subject in self.affected]:
            sentences.append(f"Affected: {first_few(names, _MAX_NAMES)}.")
        return sentences

    def lines(self) -> list[str]:
        """Return the full description, and then what to do."""
        advice = f"{self.advice} {'; '.join(self.commands)}".strip()
        return self.describe(private=True) + [advice] * bool(advice)

    def to_dict(self) -> dict[str, Any]:
        affected = [subject._asdict() for subject in self.affected]
        return self._asdict() | {"affected": affected, "severity": self.severity}

    def __str__(self) -> str:
        return " ".join(self.lines())


def headline(findings: Sequence[Finding]) -> tuple[str, str]:
    """Return the verdict on a project that has findings, and the count of notices to follow it."""
    notices = sum(finding.is_notice for finding in findings)
    to_look_at = f"{counted(notices, 'thing')} to look at" if notices else ""
    if problems := len(findings) - notices:
        return f"{counted(problems, 'problem')} to fix", to_look_at
    is_partial = any(finding.condition == "in use" for finding in findings)
    return "The store was not checked" if is_partial else "Nothing is failing", to_look_at


def downstream(node: Node) -> list[ProjectPart]:
    """Return a node, and then all that depends on it."""
    nodes = reachable([node], lambda each: each.children)
    return [ProjectPart("table" if isinstance(n, TableNode) else "pipeline", n.name) for n in nodes]


def command(verb: str, *names: str) -> str:
    """Return a command line that is safe to paste, whatever the names hold."""
    import shlex

    dashes = ["--"] if any(name.startswith("-") for name in names) else []
    return shlex.join(["tablewright", *verb.split(), *dashes, *names])


def time_text(instant: float, tz: tzinfo) -> str:
    """Return an instant to the minute, such as "2026-03-02 07:00 CET"."""
    return cell_text(local(instant, tz).replace(second=0))


def span_text(seconds: float) -> str:
    """Return a rough length of time, such as "90 minutes" or "12 days"."""
    for unit, length in (("day", DAY), ("hour", 3600), ("minute", 60)):
        if seconds >= (length if unit == "minute" else 2 * length):
            return counted(round(seconds / length), unit)
    return counted(max(1, round(seconds)), "second")
