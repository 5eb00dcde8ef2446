"""What a check of one derived table found."""

from dataclasses import dataclass, field


@dataclass
class Findings:
    """Sentences about a table.

    `damage` is repaired by a recompute. `breaches` are broken conditions, which it does not repair.
    `doubts` say what could not be verified.
    """

    damage: list[str] = field(default_factory=list)
    breaches: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    wrong_rows: int | None = None
