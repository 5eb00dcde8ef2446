"""Master datasets: takes SAS builds into the store as corrected tables."""

from collections.abc import Callable

Progress = Callable[[str, int, int], object]
"""Called with a stage's name, how much of it is done, and how much there is."""


def silent(stage: str, done: int, total: int) -> None:
    """The default: report nothing."""
