"""Says what is wrong with a source's files, for `status`, the report and alerts."""

from collections import defaultdict
from collections.abc import Mapping

from tablewright.api.files.survey import Survey
from tablewright.declarations.wording import counted, first_few
from tablewright.refresh.report import FileReport, Notice

_MAX_NAMES = 10


def notices_of(survey: Survey, report: FileReport) -> list[Notice]:
    source, found = survey.source, []

    def add(condition: str, brief: str, items: list[str], advice: str) -> None:
        listed = first_few(items, _MAX_NAMES, "; " if condition == "bad files" else ", ")
        detail = f"{brief}: {listed}" if items else brief
        # A table with corrections is about people, and its files may be named after them.
        shown = brief if survey.options.get("corrections") else detail
        found.append(Notice(condition, shown, detail, advice))

    if report.set_aside:
        advice = "Rows that such a file loaded earlier are kept. It is read again when it changes."
        brief = f"{counted(len(report.set_aside), 'file')} set aside"
        add("bad files", brief, _distinct_errors(report.set_aside), advice)
    if report.gone:
        brief, advice = f"the rows of {counted(len(report.gone), 'file')} are kept", "Put it back."
        if survey.is_missing and not source.pattern.single:
            brief = f"the folder {source.pattern.base} is missing, and {brief}"
        elif source.on_missing == "keep" and not source.pattern.single:
            advice = 'Put them back, delete their rows, or set on_missing to "delete" or "ignore".'
        add("missing files", brief, report.gone, advice)
    elif survey.is_missing:
        if survey.has_loaded and not source.pattern.single:
            add("missing files", f"the folder {source.pattern.base} is missing", [], "Put it back.")
    elif not (survey.has_loaded or survey.present or found or report.unmatched):
        add("missing files", f"no file matches {source.path}", [], "Check the pattern.")
    if report.unmatched:
        brief = f"{counted(len(report.unmatched), 'name')} almost matching {source.pattern.text}"
        add("unmatched files", brief, report.unmatched, "Rename them, or move them elsewhere.")
    return found


def _distinct_errors(set_aside: Mapping[str, str]) -> list[str]:
    """Give each error once, with the other files that have it."""
    names = defaultdict(list)
    for name, error in set_aside.items():
        names[error.replace(name, "")].append(name)
    return [
        " ".join(set_aside[first].split()).rstrip(".")
        + (f" (also {first_few(others, _MAX_NAMES)})" if others else "")
        for first, *others in names.values()
    ]
