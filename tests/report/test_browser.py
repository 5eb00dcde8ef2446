"""The report as Chromium lays it out."""

import random
import shlex

import tablewright as tw
from tests.report.chromium import evaluate
from tests.report.institute import NOW, create

LAYOUT = """{
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  height: page.documentElement.scrollHeight,
  findingsEnd: box(all("#verdict")[0]).bottom,
  findings: all(".finding > p > .name").map(name => name.textContent),
  firstRows: all("#pipelines summary .name").slice(0, 2).map(name => name.textContent),
  rows: all("#pipelines summary.row").length,
  labels: all(".box text:not(.mark)").map(text => text.textContent),
  smallestBox: Math.min(...all(".box rect").map(rect => box(rect).height).filter(Boolean)),
  spilled: all(".box").filter(a => box(a.lastElementChild).right > box(a.children[1]).right).length,
  overlaps: all("svg").flatMap(svg => {
    const boxes = [...svg.querySelectorAll("rect")].map(box);
    return boxes.filter((a, i) => boxes.slice(0, i).some(
      b => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
  }).length,
  facts: all("summary.row > *, .counts td, .pairs > *").filter(fact => box(fact).width).length,
  factsOffScreen: all("summary.row > *, .counts td, .pairs > *")
    .filter(fact => box(fact).right > page.documentElement.clientWidth).length,
  deadLinks: all("a").map(a => a.getAttribute("href"))
    .filter(href => !page.getElementById(href.slice(1))),
  fetched: page.defaultView.performance.getEntriesByType("resource").length
    + all("script, link, img, iframe, object, [src]").length,
}"""


def assert_tidy(layout):
    faults = ("overflow", "spilled", "overlaps", "deadLinks", "fetched")
    assert {fault: layout[fault] for fault in faults if layout[fault]} == {}


def test_two_hundred_pipelines_stay_readable(crowded, tmp_path):
    report = tw.write_report(crowded, tmp_path / "report.html", now=NOW)
    layout = evaluate(report, LAYOUT)
    assert_tidy(layout)
    assert layout["findings"] == layout["firstRows"] == ["chain_7_step_3", "county_41"]
    assert layout["findingsEnd"] < 400
    assert layout["rows"] == 200
    assert {"58 pipelines", "county_41", "chain_7_step_3"} <= set(layout["labels"])
    assert layout["smallestBox"] >= 20
    assert layout["height"] < 4000


def test_the_page_fits_a_phone(troubled, tmp_path):
    report = tw.write_report(troubled, tmp_path / "report.html", now=NOW)
    layout = evaluate(report, LAYOUT, width=375)
    assert_tidy(layout)
    assert layout["facts"] > 50 and layout["factsOffScreen"] == 0


def test_a_tangled_graph_has_no_box_on_another(tmp_path):
    chance = random.Random(1)
    lines = ["import tablewright as tw"]
    for number in range(80):
        inputs = [f"p{n}" for n in chance.sample(range(number), min(number, chance.randrange(4)))]
        lines += [f"@tw.pipeline(inputs={inputs})", f"def p{number}(): pass"]
    layout = evaluate(tw.write_report(create(tmp_path, "\n".join(lines)), now=NOW), LAYOUT)
    assert_tidy(layout)
    drawn = [1 if label.startswith("p") else int(label.split()[0]) for label in layout["labels"]]
    assert sum(drawn) == 80


def test_users_text_stays_text(tmp_path):
    odd = """</title></svg></style>"'><img src=x><b id=injected>&amp; {{7*7}} $(id)"""
    source = f"""
    import tablewright as tw
    odd = {odd!r}
    table = tw.Table("t" + odd, columns={{"a": "text"}}, description="d" + odd + "\\u202e",
                     checks=["a <> '<b id=injected>'"])
    @tw.pipeline(name="w" + odd, writes=tw.replace(table))
    def write():
        return [{{"a": "x"}}]
    @tw.pipeline(name="f" + odd, inputs=[table])
    def fail():
        raise type("E" + odd, (Exception,), {{}})
    """
    project = create(tmp_path / "a&amp;b", source)
    project.run(now=NOW, quiet=True)
    with project.open_store() as store:
        store.release(f"r{odd}")
    seen = evaluate(
        tw.write_report(project, now=NOW),
        """{injected: all("#injected, img").length, text: page.body.textContent,
            title: page.title, commands: all("code").map(code => code.textContent),
            tips: all("summary .name").map(name => name.title)}""",
    )
    assert seen["injected"] == 0
    assert seen["title"].startswith("a&amp;b")
    assert [letter for letter in "tdwfEr" if letter + odd not in seen["text"]] == []
    assert f"d{odd}\\u202e" in seen["text"]
    assert "a <> '<b id=injected>'" in seen["text"]
    assert seen["tips"] == [f"f{odd}", f"w{odd}", f"t{odd}"]
    assert shlex.split(seen["commands"][1]) == ["tablewright", "retry", f"f{odd}"]
