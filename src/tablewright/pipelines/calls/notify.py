"""`tw.notify`: sends a message from a pipeline, once for each slot or key."""

import os
import time
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from tablewright.declarations.durations import Duration, positive_seconds
from tablewright.declarations.extras import needs_extra
from tablewright.errors import PipelineError
from tablewright.pipelines.calls.capture import pipeline_log
from tablewright.pipelines.calls.files import files_in
from tablewright.pipelines.calls.manifest import MANIFEST
from tablewright.pipelines.calls.tasks import RunningTask, current_task
from tablewright.pipelines.digests import UnhashableError, digest

PathLike = str | os.PathLike[str]
_SENT_TO_ALL = "all"


def notify(
    urls: str | Iterable[str],
    *,
    title: str = "",
    body: str = "",
    html: bool = False,
    attach: PathLike | Iterable[PathLike] = (),
    max_age: Duration | None = "24 hours",
    key: object = None,
) -> int:
    """Send a message to Apprise URLs, and return how many it was sent to now.

    `body` is plain text, unless `html`. `attach` takes files and folders. If one is missing or
    older than `max_age`, nothing is sent. A message is not repeated when its slot runs again.
    With a `key`, such as an outbreak's id, the pipeline sends once for that key, for good.
    """
    running = current_task.get()
    if running is None:
        raise PipelineError(
            "tw.notify sends only from a running pipeline. Use `tablewright invoke NAME --send`."
        )
    with needs_extra("notify", "tw.notify"):
        import apprise

    job = running.runtime.job
    store = running.runtime.store() if job.send else None
    space = _notes_space(running, key)
    recorded = store.notes(space) if store else {}
    # Within its slot a key may still go to other URLs, in further calls.
    if recorded.get(_SENT_TO_ALL, job.token) != job.token:
        return 0
    paths = _attachments(attach, job.root, max_age)
    if not (title or body or paths):
        raise PipelineError("tw.notify needs a title, a body or an attachment.")
    services = {
        url: _service(apprise, url, number, bool(paths))
        for number, url in enumerate([urls] if isinstance(urls, str) else urls, 1)
    }
    if not services:
        raise PipelineError("tw.notify was given no URL.")
    if store is None:
        pipeline_log.warning("The message %r was not sent. To send it, add --send.", title)
        return 0
    # A file outside the project may be in a temporary folder, which a retry names differently.
    files = [str(p.relative_to(job.root)) if p.is_relative_to(job.root) else p.name for p in paths]
    sent, refused = 0, []
    for number, (url, service) in enumerate(services.items(), 1):
        note = _note(running, [url, title, body, files]) if key is None else digest(url)
        # Plans that run side by side may have the same key, so they take turns.
        with nullcontext() if key is None else store.transaction():
            if note in (recorded if key is None else store.notes(space)):
                pipeline_log.info("The message %r was sent to URL %d before.", title, number)
            elif _send(apprise, service, title, body, html, paths):
                store.set_notes(space, {note: job.run_id})
                sent += 1
            else:
                refused.append(f"URL {number} ({url.partition(':')[0]})")
    if key is not None:
        store.set_notes(space, {_SENT_TO_ALL: None if refused else job.token})
    if refused:
        raise PipelineError(
            f"The message could not be sent to {', '.join(refused)}. The pipeline's log has the "
            "reason; `tablewright retry` sends it to those that have not had it."
        )
    return sent


def _note(running: RunningTask, message: list[Any]) -> str:
    """Number the repeats, as a plan may send the same words with other files of the same names."""
    hashed = digest(message)
    running.sends[hashed] = running.sends.get(hashed, 0) + 1
    return f"{hashed}/{running.sends[hashed]}"


def _notes_space(running: RunningTask, key: object) -> str:
    """Return where sends are recorded: by key, input versions if only tables trigger, or slot."""
    job = running.runtime.job
    if key is not None:
        try:
            return f"notify/{digest([job.pipeline.name, key])}"
        except UnhashableError as error:
            raise PipelineError(
                f"The key of tw.notify is text, a number, a date or a tuple of them, not a {error}."
            ) from None
    scheduled = job.pipeline.cadence.keys() & {"every", "cron"}
    by_version = job.tables and not job.results and not scheduled
    trigger = running.runtime.input_versions if by_version else job.slot.timestamp()
    return f"notify/{digest([job.pipeline.name, trigger, running.call_key()])}"


def _service(apprise: Any, url: str, number: int, attaches: bool) -> Any:
    service = apprise.Apprise.instantiate(url) if isinstance(url, str) else None
    if service is None:
        raise PipelineError(f"URL {number} of tw.notify is not one that Apprise understands.")
    if attaches and not service.attachment_support:
        raise PipelineError(f"URL {number} of tw.notify is of a service without attachments.")
    return service


def _send(apprise: Any, service: Any, title: str, body: str, html: bool, paths: list[Path]) -> bool:
    from apprise.attachment.file import AttachFile

    # Given as text, a path would be parsed as a URL.
    files = [AttachFile(str(path)) for path in paths]  # type: ignore[no-untyped-call]
    attachments = apprise.AppriseAttachment(files)
    kind = apprise.NotifyFormat.HTML if html else apprise.NotifyFormat.TEXT
    message = {"title": title, "body": body or title, "body_format": kind}
    return bool(apprise.Apprise(service).notify(**message, attach=attachments or None))


def _attachments(
    attach: PathLike | Iterable[PathLike], root: Path, max_age: Duration | None
) -> list[Path]:
    limit = float("inf") if max_age is None else positive_seconds(max_age, "max_age")
    if attach is None:
        raise PipelineError("tw.notify was given None to attach, so nothing was sent.")
    paths: list[Path] = []
    for given in [attach] if isinstance(attach, str | os.PathLike) else attach:
        path = root / given
        found = [file for name, file in files_in(path) if name != MANIFEST] or [path]
        for file in found:
            if not file.is_file():
                raise PipelineError(f"There is no file to attach at {file}, so nothing was sent.")
            if (age := time.time() - file.stat().st_mtime) > limit:
                raise PipelineError(
                    f"{file} is {age / 3600:,.1f} hours old, past max_age={max_age!r}, so nothing "
                    "was sent. Check the pipeline that writes it."
                )
        paths += found
    return paths
