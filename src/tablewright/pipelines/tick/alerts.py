"""Sends alerts on findings that began or ended, and the heartbeat. `scheduler.py` calls both."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tablewright.declarations.extras import needs_extra
from tablewright.engines.heads import Versions
from tablewright.engines.location import name_digest
from tablewright.errors import Error
from tablewright.ledger.history import LAST_TICK
from tablewright.ledger.writer import Ledger
from tablewright.pipelines.definition.graph import Graph
from tablewright.pipelines.definition.settings import Settings, expand_variables
from tablewright.pipelines.listing import printable
from tablewright.pipelines.status.findings import CONDITIONS, Finding, ProjectPart
from tablewright.pipelines.status.health import Health
from tablewright.pipelines.status.ledger_facts import read_ledger
from tablewright.pipelines.status.store_facts import StoreFacts, read_store_if_changed

_HEARTBEAT_SECONDS = 10
# A tick cannot report that ticks do not come, and a store is in use whenever a pipeline writes.
_NEVER_SENT = ("overdue", "not started", "in use")
# These are sent again when their files change, so that one bad file does not hide the next.
_ABOUT_FILES = ("bad files", "missing files", "unmatched files")
# The conditions of each subject, such as {"table visits": ["stale", "bad files#9f3c"]}.
Conditions = dict[str, list[str]]


def tick_health(
    graph: Graph,
    settings: Settings,
    ledger: Ledger,
    read_heads: Callable[[], Versions],
    store_error: Error | None,
    now: float,
) -> Health:
    """Return the project's health. If no table has changed, this does not open the store."""
    if store_error:
        store = StoreFacts({}, {}, store_error)
    else:
        store = read_store_if_changed(settings, graph, ledger, read_heads)
    # After a long run, judging by this tick's start would clear what later ticks have found.
    now = max(now, min(ledger.marks().get(LAST_TICK, now), ledger.clock()))
    facts = read_ledger(ledger, graph, settings.root, now, every_run=False)
    return Health(graph, settings, facts, store, now)


def send_alerts(ledger: Ledger, health: Health) -> Iterator[str]:
    """Send each address what has changed since its last alert. Yield an error for each failure.

    No error names its address, since Apprise URLs contain secrets.
    """
    from hashlib import sha256

    findings = [finding for finding in health.findings if finding.condition not in _NEVER_SENT]
    for number, address in enumerate(health.settings.alerts, 1):
        key = f"alerted {sha256(address.encode()).hexdigest()[:16]}"
        sent: Conditions = health.ledger.marks.get(key, {})
        if sent == _conditions(findings, sent, health):
            continue
        # Saved before sending, so that racing ticks send one message between them.
        with ledger.transaction():
            sent = ledger.marks().get(key, {})
            ledger.set_mark(key, current := _conditions(findings, sent, health))
        began = [
            " ".join(finding.describe(private=False))
            for finding in findings
            if _marked(finding) not in sent.get(str(finding.subject), ())
        ]
        if not (lines := began + list(_endings(sent, current, health))):
            continue
        state = "needs attention" if began else "has partly recovered" if current else "recovered"
        title = f"Tablewright: {health.settings.root.name} {state}"
        try:
            _send(expand_variables(address, "alerts"), title, printable("\n".join(lines)))
        except Error as error:
            with ledger.transaction():
                ledger.set_mark(key, sent)
            yield f"Alert address {number} was not reached; the next tick tries again. {error}"


def _conditions(findings: list[Finding], sent: Conditions, health: Health) -> Conditions:
    """Return what an address should now believe. What could not be looked at has not cleared."""
    current: Conditions = {}
    for text, conditions in sent.items():
        if unseen := [c for c in conditions if not health.could_see(_subject(text), _plain(c))]:
            current[text] = unseen
    for finding in findings:
        conditions = current.setdefault(str(finding.subject), [])
        if _marked(finding) not in conditions:
            conditions.append(_marked(finding))
    return current


def _marked(finding: Finding) -> str:
    if finding.condition not in _ABOUT_FILES:
        return finding.condition
    return f"{finding.condition}#{name_digest(finding.detail)[:4]}"


def _plain(marked: str) -> str:
    return marked.partition("#")[0]


def _endings(sent: Conditions, current: Conditions, health: Health) -> Iterator[str]:
    affected = {subject for finding in health.findings for subject in finding.affected}
    for text, conditions in sent.items():
        kind, name = subject = _subject(text)
        if kind == "pipeline" and name not in health.graph.pipelines and text not in current:
            yield f"The {text} is no longer in the project."
        elif text not in current and subject not in affected and "orphaned" not in conditions:
            yield f"The {text} has recovered."
        else:
            lasting = set(map(_plain, current.get(text, ())))
            for ended in (each for each in map(_plain, conditions) if each not in lasting):
                phrase = CONDITIONS[ended][1]
                was = f"is no longer {phrase[3:]}" if phrase[:3] == "is " else f"no longer {phrase}"
                yield f"The {text} {was}."


def _subject(text: str) -> ProjectPart:
    return ProjectPart(*text.split(" ", 1))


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
