"""Sends alerts on problems that began or ended, and the heartbeat. `scheduler.py` calls both."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tablewright.declarations.extras import needs_extra
from tablewright.errors import Error
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.settings import Settings, expand_variables
from tablewright.pipelines.status.problems import Problem

_HEARTBEAT_SECONDS = 10
# The conditions of each subject, such as {"table visits": ["stale"]}.
Conditions = dict[str, list[str]]


def send_alerts(settings: Settings, ledger: Ledger, problems: Iterable[Problem]) -> Iterator[str]:
    """Send each address what has changed since its last alert. Yield an error for each failure.

    No error names its address, since Apprise URLs contain secrets.
    """
    from hashlib import sha256

    briefs = {(problem.subject, problem.condition): problem.brief for problem in problems}
    current: Conditions = {}
    for subject, condition in briefs:
        current.setdefault(subject, []).append(condition)
    marks = ledger.marks()
    for number, address in enumerate(settings.alerts, 1):
        key = f"alerted {sha256(address.encode()).hexdigest()[:16]}"
        if marks.get(key, {}) == current:
            continue
        # Saved before sending, so that racing ticks send one message between them.
        with ledger.transaction():
            sent: Conditions = ledger.marks().get(key, {})
            ledger.set_mark(key, current)
        began = [
            f"The {subject} is {condition}" + (f": {brief}." if brief else ".")
            for (subject, condition), brief in briefs.items()
            if condition not in sent.get(subject, ())
        ]
        ended = [f"The {subject} has recovered." for subject in sent if subject not in current]
        if not began and not ended:
            continue
        title = f"Tablewright: {settings.root.name} {'needs attention' if began else 'recovered'}"
        try:
            _send(expand_variables(address, "alerts"), title, "\n".join(began + ended))
        except Error as error:
            with ledger.transaction():
                ledger.set_mark(key, sent)
            yield f"Alert address {number} was not reached; the next tick tries again. {error}"


def _send(address: str, title: str, body: str) -> None:
    with needs_extra("notify", "Sending alerts"):
        import apprise

    sender = apprise.Apprise()
    if not sender.add(address):
        raise Error("Apprise does not understand the URL.")
    if not sender.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT):
        raise Error("The server refused the message, or did not answer.")


def call_heartbeat(heartbeat: str) -> str | None:
    """Call the heartbeat URL. Return an error message if that fails."""
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        url = expand_variables(heartbeat, "heartbeat")
        if not url.startswith(("http://", "https://")):
            return "The heartbeat must be an http:// or https:// URL."
        urlopen(url, timeout=_HEARTBEAT_SECONDS).close()
    except Error as error:
        return str(error)
    except (OSError, HTTPException, ValueError) as error:
        return f"The heartbeat could not be called: {getattr(error, 'code', type(error).__name__)}."
    return None
