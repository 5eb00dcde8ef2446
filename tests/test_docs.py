"""The manual's examples run, a page at a time, in an empty folder.

A `python` block is run; a block with `title="path"` is saved as that file; and in a `console`
block each `$ tablewright` line must succeed, or fail if it ends in `# fails`.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import tablewright as tw
from tablewright.cli.commands import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
FENCE = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = """
done = __import__("subprocess").run({arguments!r}, capture_output=True, text=True)
assert (done.returncode != 0) == {fails} and "Traceback" not in done.stderr[:9], done
"""


def script_of(page):
    steps = []
    for language, title, body in FENCE.findall(page.read_text(encoding="utf-8")):
        if title:
            steps.append(f"file = __import__('pathlib').Path({title!r})")
            steps.append("file.parent.mkdir(parents=True, exist_ok=True)")
            steps.append(f"file.write_text({body!r}, encoding='utf-8')")
        elif language == "python":
            steps.append(body)
        elif language == "console":
            for line in body.replace("\\\n", " ").splitlines():
                words = shlex.split(line, comments=True) if line.startswith("$ ") else []
                if words[1:2] == ["cd"]:
                    steps.append(f"__import__('os').chdir({words[2]!r})")
                elif words[1:2] == ["tablewright"]:
                    arguments = [sys.executable, "-m", *words[1:]]
                    steps.append(
                        COMMAND.format(arguments=arguments, fails=line.endswith("# fails"))
                    )
    return "\n".join(steps)


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.stem)
def test_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(script_of(page), encoding="utf-8")
    folder = tmp_path / "work"
    folder.mkdir()
    # Run as from a prompt, so that a spawned worker does not import the page again.
    program = "exec(compile(open('../page.py', encoding='utf-8').read(), '../page.py', 'exec'))"
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    commands = [name for group in COMMANDS.values() for name in group]
    assert [name for name in tw.__all__ if not re.search(rf"tw\.{name}\b", text)] == []
    assert [name for name in commands if f"`{name}`" not in text] == []


def test_the_readme_lists_every_page():
    text = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text] == []
