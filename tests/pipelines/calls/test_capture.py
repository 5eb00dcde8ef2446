"""What pipelines log, warn and print."""

import logging
import sys

import pytest

NOW = "2026-05-05"
CHATTY = """
    import logging, sys, threading, warnings
    @tw.pipeline(log_level={level!r})
    def job(ctx):
        ctx.log.debug("detail")
        ctx.log.info("{{braces}} and %s and 100%")
        ctx.log.info("%d is no number", "this")
        logging.getLogger("some.library").info("from %s", "a library")
        print("printed", end="")
        print(" twice")
        print("10%\\r50%\\r100%", file=sys.stderr)
        helper = threading.Thread(target=print, args=["from a thread"])
        helper.start(), helper.join()
        for _ in range(2): warnings.warn("careful")
        ctx.log.warning("postgresql://ana:hunter2@db/x password=hunter2")
        ctx.metric("rows", 7)
"""
WARNINGS = ["UserWarning: careful"] * 2 + ["postgresql://ana:***@db/x password=***"]


@pytest.mark.parametrize("workers", [1, 2])
def test_output_is_captured_as_typed_and_stored(anywhere, workers, capfd):
    stdout, level = sys.stdout, logging.getLogger().level
    run = anywhere.write(CHATTY.format(level="INFO")).tick(NOW, workers=workers)
    messages = ["{braces} and %s and 100%", "%d is no number ('this',)", "from a library"]
    messages += ["printed twice", "100%", "from a thread"]
    assert (run.messages, run.warnings) == ({"job": messages}, {"job": WARNINGS})
    assert (run["job"].errors, run["job"].warnings, run["job"].messages) == (0, 3, 6)
    with anywhere.load().history() as history:
        details = history.details(run["job"].run)
    assert [record.message for record in details.logs] == messages + WARNINGS
    assert details.metrics == (("rows", 7),)
    assert capfd.readouterr() == ("", "")
    assert (sys.stdout, logging.getLogger().level) == (stdout, level)


def test_log_level(folder):
    run = folder.write(CHATTY.format(level="warning")).tick(NOW)
    assert (run.messages, run.warnings) == ({}, {"job": WARNINGS})
    run = folder.write(CHATTY.format(level="DEBUG")).tick("2026-05-06")
    assert run.messages["job"][0] == "detail"


def test_an_error_is_stored_whatever_it_holds_but_a_password(anywhere):
    source = "raise OSError('\\0\\ud800 mysql://ana:' + 'hunter' + '2@db ' + 'x' * 10**6)"
    run = anywhere.write(f"@tw.pipeline\ndef job(): {source}").tick(NOW)
    [record] = anywhere.runs()
    with anywhere.load().history() as history:
        [error] = history.details(record.id).errors
    assert record.state == "failed" and "main.py" in error.traceback
    for text in (record.reason, error.message, error.traceback, run.trouble()):
        assert "ana:***@db" in text and "hunter2" not in text and len(text) < 30_000
    assert run.trouble().isprintable()


def test_a_flood_keeps_its_beginning_and_its_end(folder):
    run = folder.write("@tw.pipeline\ndef job():\n    for n in range(45_000): print(n)").tick(NOW)
    messages = run.messages["job"]
    assert (len(messages), messages[0], messages[-1]) == (9_999, "0", "44999")
    assert "dropped" in run.warnings["job"][0]


def test_console_and_rotated_file(folder, capsys):
    folder.configure(log_to_file="logs/run.log", log_file_max_bytes=500)
    folder.write("@tw.pipeline\ndef job():\n    for n in range(99): print('line %s', n)")
    folder.tick(NOW, log_to_console=True)
    assert capsys.readouterr().err.count("INFO    [job] line %s") == 99
    files = sorted((folder.root / "logs").iterdir())
    assert len(files) == 4 and all(file.stat().st_size <= 520 for file in files)
    assert files[0].read_text().endswith("line %s 98\n")
