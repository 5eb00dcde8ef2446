"""Files of proposals, and the `correct` command."""

import datetime as dt
import json

import pytest
import xlsxwriter

import tablewright as tw
from tablewright.cli import main
from tests.corrections.cardiac import Cardiac

CLEAN = """ccfid,variable,prior,value,evidence_ref
K1,weight,80.5,81.25,chart 1
K2,died,2020-02-03,2020-02-13,chart 2
K3,age,70,,chart 3
K3,emrn,E3,NA,chart 4
"""
TYPED_IN_NORWAY = """\ufeffReview of March\r
\r
 CCFID ;Variable;Prior;Value;Evidence Ref;note\r
K1; Weight ;80,5;81,25;chart 1;x\r
;;;;;\r
K2;died;03.02.2020;13.02.2020;chart 2;\r
K3;age;70;NA;chart 3;\r
K3;emrn;E3;NA;chart 4;\r
"""
PROPOSED = [
    ("K1", "weight", "80.5", "81.25", "chart 1"),
    ("K2", "died", "2020-02-03", "2020-02-13", "chart 2"),
    ("K3", "age", "70", None, "chart 3"),
    ("K3", "emrn", "E3", "NA", "chart 4"),
]
HEADER = ["ccfid", "variable", "prior", "value", "evidence_ref"]


def propose(cardiac, path, text=None, **options):
    if text is not None:
        path.write_bytes(text.encode())
    return cardiac.corrections.propose_file(path, evidence_type="chart_review", **options)


def pending(cardiac):
    return [tuple(row.values()) for row in cardiac.corrections.pending().select(HEADER).to_pylist()]


@pytest.mark.parametrize("text", [CLEAN, TYPED_IN_NORWAY], ids=["clean", "typed"])
def test_a_file_is_read_however_it_was_saved_and_only_once(cardiac, store, tmp_path, text):
    added = propose(cardiac, tmp_path / "review.csv", text)
    assert pending(cardiac) == PROPOSED
    cardiac.accept(added)
    version = store.version
    again = propose(cardiac, tmp_path / "copy.csv", CLEAN)
    assert (again.ids, again.skipped, store.version) == ((), 4, version)


def test_a_workbook_with_numbers_and_dates_in_one_column(cardiac, tmp_path):
    rows = [
        HEADER,
        ["K1", "weight", 80.5, 81.25, "chart 1"],
        ["K2", "died", dt.date(2020, 2, 3), dt.date(2020, 2, 13), "chart 2"],
        ["K3", "age", 70, None, "chart 3"],
        ["K3", "emrn", "E3", "NA", "chart 4"],
    ]
    with xlsxwriter.Workbook(tmp_path / "r.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    propose(cardiac, tmp_path / "r.xlsx")
    assert pending(cardiac) == PROPOSED


def test_rows_named_by_an_alternate_key_are_stored_under_the_key(cardiac, tmp_path):
    text = "emrn,variable,prior,value\nE2,age,65,66\nE2,age,65,66\n"
    assert len(propose(cardiac, tmp_path / "r.csv", text)) == 1
    assert pending(cardiac) == [("K2", "age", "65", "66", "r.csv")]


def test_keys_that_name_different_rows_are_refused(cardiac, tmp_path):
    text = "ccfid,emrn,variable,prior,value\nK3,,died,,2020-01-01\nK1,E3,died,,2020-01-01\n"
    with pytest.raises(tw.CorrectionError, match=r"of\n  line 3: .*'emrn'"):
        propose(cardiac, tmp_path / "r.csv", text)


def test_one_bad_row_refuses_the_file_and_each_is_named_by_its_line(cardiac, tmp_path):
    bad = "\nK9,age,1,2,c\nK1,age,60,0x23,c\nK1,agee,1,2,c\n,age,1,2,c\nK1,age,1,2,c\n"
    with pytest.raises(tw.CorrectionError) as refusal:
        propose(cardiac, tmp_path / "r.csv", CLEAN + bad)
    causes = ["no rows", "the value for 'age'", "the variable", "a part of the key", "the prior"]
    lines = str(refusal.value).splitlines()[1:]
    for number, (line, cause) in enumerate(zip(lines, causes, strict=True), 7):
        assert line.startswith(f"  line {number}: {cause}")
    assert pending(cardiac) == []


def test_an_ambiguous_date_names_the_option_that_settles_it(cardiac, tmp_path):
    path = tmp_path / "r.csv"
    with pytest.raises(tw.CorrectionError, match="date_format"):
        propose(cardiac, path, "ccfid,variable,prior,value\nK1,died,,03/04/2026\n")
    propose(cardiac, tw.file(path, date_format="%d/%m/%Y"))
    assert pending(cardiac)[0][3] == "2026-04-03"


def test_the_commands_propose_decide_and_explain(duckdb_url, tmp_path, capsys):
    def correct(*arguments):
        code = main(["correct", *map(str, arguments), "--store", duckdb_url])
        return code, capsys.readouterr().out

    (tmp_path / "r.csv").write_text(CLEAN)
    evidence = ["--evidence-type", "chart_review", "--evidence-ref", "chart 9"]
    change = ["--key", "emrn=E2", "--prior", "", "--value", "-1.5", *evidence]
    rekey = ["--key", "ccfid=K1", "--new-key", "ccfid=K=9", *evidence]
    with tw.open(duckdb_url) as store:
        cardiac = Cardiac(store)
        assert "(ids 1-4)" in correct("propose-file", "cardiac", tmp_path / "r.csv", *evidence)[1]
        assert correct("propose", "cardiac", "weight", *change) == (0, "Proposed correction 5.\n")
        assert correct("propose-key", "cardiac", *rekey)[0] == 0
        assert len(json.loads(correct("pending", "cardiac", "--json")[1])) == 6
        assert correct("decide", "cardiac", "accept", "1-99999999999")[0] == 1
        assert correct("decide", "cardiac", "accept", "1-3", "5", "6", "--reason", "seen")[0] == 0
        assert cardiac.shown("weight") == {"K=9": 81.25, "K2": -1.5, "K3": 70}
        assert "4 is stale: bake_lost" in correct("decide", "cardiac", "bake", "4")[1]
        assert "bake_lost" in correct("stale", "cardiac")[1]
        story = json.loads(
            correct("explain", "cardiac", "weight", "--key", "ccfid=K2", "--json")[1]
        )
        assert [event["event"] for event in story] == ["base", "proposed", "accept", "shown"]


def test_reviewers_name_rows_by_either_key_and_write_as_sas_prints(cardiac, tmp_path):
    text = (
        "ccfid,emrn,variable,prior,value,Evidence type\n"
        "K2,,weight,.,75,Source document\n"
        ",E3,age,70,.,\n"
        "K1,,emrn,E1,.,\n"
    )
    added = propose(cardiac, tmp_path / "r.csv", text)
    assert [row[:4] for row in pending(cardiac)] == [
        ("K2", "weight", None, "75"),
        ("K3", "age", "70", None),
        ("K1", "emrn", "E1", "."),
    ]
    assert cardiac.corrections.pending()["evidence_type"][0].as_py() == "source_document"
    assert added.emptying == (added.ids[1],)
    with pytest.raises(tw.CorrectionError, match="evidence_type must be"):
        propose(cardiac, tmp_path / "r.csv", text.replace("Source document", "Hearsay"))
    with pytest.raises(tw.CorrectionError, match="path"):
        cardiac.corrections.propose_file([{"ccfid": "K1"}])


def test_a_prior_may_have_only_the_digits_that_a_spreadsheet_keeps(cardiac, tmp_path):
    cardiac.reload(K1={"weight": 70 / 1.8**2})
    header = "ccfid,variable,prior,value\n"
    for row, cause in [
        ("21.6,22", "15 digits"),
        ("21.6049382716049,21.6049382716049", "already shows"),
        ("21.6049382716049,21.604938271604937", "already shows"),
    ]:
        with pytest.raises(tw.CorrectionError, match=cause):
            propose(cardiac, tmp_path / "r.csv", f"{header}K1,weight,{row}\n")
    added = propose(cardiac, tmp_path / "r.csv", f"{header}K1,weight,21.6049382716049,22\n")
    assert pending(cardiac)[0][2] == "21.604938271604937"
    cardiac.accept(added)
    assert cardiac.shown("weight")["K1"] == 22


def test_the_command_takes_every_reading_option_and_counts_emptied_cells(
    duckdb_url, tmp_path, capsys
):
    (tmp_path / "r.csv").write_text(CLEAN.replace("70,,", "70,?,") + "Reviewed in March\n")
    options = ["--nulls", "?", "--skip-footer", "1", "--evidence-type", "chart_review"]
    with tw.open(duckdb_url) as store:
        cardiac = Cardiac(store)
        path = str(tmp_path / "r.csv")
        assert (
            main(["correct", "propose-file", "cardiac", path, *options, "--store", duckdb_url]) == 0
        )
        assert pending(cardiac) == PROPOSED
        assert "1 of them would empty a cell, having no value: 3." in capsys.readouterr().out
        assert main(["correct", "decide", "cardiac", "reject", "1,3-4", "--store", duckdb_url]) == 0
        assert pending(cardiac) == PROPOSED[1:2]


def test_a_mistyped_command_repeats_no_word_and_makes_no_store(tmp_path, capsys):
    for command in [
        "correct propose cardiac age --key id MARKER --prior 1 --value 2",
        "correct propose cardiac name --key id=1 --prior Van MARKER --value 2",
        "correct propose-key cardiac --key id=1 --new-key id=2 MARKER",
        "correct explain cardiac age MARKER --key id=1",
        "correct pending cardiac",
    ]:
        assert main([*command.split(), "--store", str(tmp_path / "typo.duckdb")]) == 1
        assert "MARKER" not in "".join(capsys.readouterr())
    assert not list(tmp_path.iterdir())


def test_a_column_that_is_ignored_cannot_refuse_the_file(cardiac, tmp_path):
    text = "ccfid,variable,prior,value,reviewed,score,score\nK3,age,70,71,03/04/2026,#REF!,1\n"
    propose(cardiac, tmp_path / "review.csv", text)
    assert pending(cardiac) == [("K3", "age", "70", "71", "review.csv")]
