"""Opening a page in headless Chromium."""

import html
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
# The report lets no script run, so the one that measures it lives in a page around it.
FRAME = """<!doctype html><meta charset="utf-8"><pre></pre>
<iframe style="width:{width}px;height:800px;border:0" srcdoc="{page}"></iframe>
<script>onload = () => {{
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  const box = element => element.getBoundingClientRect();
  document.querySelector("pre").textContent = JSON.stringify({expression});
}}</script>"""


def launch(*arguments):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        own = [f"--user-data-dir={profile}", *(["--no-sandbox"] if as_root else [])]
        command = [program, *FLAGS, *own, *arguments]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=180)
    assert done.returncode == 0, done.stderr
    return done.stdout


def evaluate(report, expression, width=1280):
    """The value of a JavaScript expression over `page`, `all(selector)` and `box(element)`."""
    frame = report.with_name("frame.html")
    page = html.escape(report.read_text(encoding="utf-8"))
    frame.write_text(FRAME.format(width=width, page=page, expression=expression), encoding="utf-8")
    shown = re.search("<pre>(.*?)</pre>", launch("--dump-dom", frame.as_uri()), re.DOTALL)
    return json.loads(html.unescape(shown[1]))
