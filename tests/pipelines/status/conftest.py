import html
import json
import re
from typing import NamedTuple

import pytest

import tablewright as tw
from tablewright.cli import main


class Seen(NamedTuple):
    findings: dict
    """By name, or by kind for what has none, and condition."""
    rows: dict
    text: str
    page: str
    code: int

    def states(self):
        return {name: row["state"] for name, row in self.rows.items()}

    def words(self, section):
        found = re.search(f'<section id="{section}".*?</section>', self.page, re.DOTALL)[0]
        text = html.unescape(re.sub("<[^>]*>", " ", found))
        return " ".join(text.split()).replace(" ,", ",")


@pytest.fixture
def look(capsys):
    """Look at a project with `status` and the report, and fail if they disagree."""

    def look(folder, now):
        capsys.readouterr()
        code = main(["status", "--json", "--now", now, "--project", str(folder.root)])
        document = json.loads(capsys.readouterr().out)
        found, project = document["problems"], folder.load()
        rows = {row["pipeline"]: row for row in document["pipelines"]}
        rows |= {row["table"]: row for row in document["tables"]}
        seen = Seen(
            {(each["name"] or each["kind"], each["condition"]): each for each in found},
            rows,
            repr(project.standing(now)),
            tw.write_report(project, now=now).read_text(encoding="utf-8"),
            code,
        )
        problems = sum(each["severity"] == "problem" for each in found)
        verdict = seen.words("verdict")
        assert code == bool(problems)
        assert seen.page.count('class="finding bad"') == problems
        assert seen.page.count('class="finding warn"') == len(found) - problems
        assert ("All is well" in seen.text) == ("Everything is fine" in verdict) == (not found)
        assert all(each["brief"] in verdict for each in found)
        listed = seen.words("pipelines") + seen.words("tables")
        for name, state in seen.states().items():
            shown = {"not_due": "never run", "new": "not written"}.get(state, state)
            assert f" {name} {shown} " in listed
        return seen

    return look


@pytest.fixture
def alerted(receiver):
    """The lines of the alerts since the last call, for a project with `alerts="${ALERT_URL}"`."""
    return lambda: [line for message in receiver.take() for line in message.splitlines()]
