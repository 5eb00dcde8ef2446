"""Rules of the source's structure that import-linter cannot state."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "src" / "tablewright"
TREES = {
    path.relative_to(SOURCE).as_posix(): ast.parse(path.read_text(encoding="utf-8"))
    for path in SOURCE.rglob("*.py")
}
ENGINE = re.compile("duckdb|postgres", re.IGNORECASE)


def asks_which_engine(node):
    match node:
        case ast.Attribute(attr="is_postgres" | "is_duckdb"):
            return True
        case ast.Compare() | ast.MatchValue() | ast.Call(func=ast.Name(id="isinstance")):
            return bool(ENGINE.search(ast.unparse(node)) or "dialect.name" in ast.unparse(node))
        case ast.Dict(keys):
            return any(key and ENGINE.search(ast.unparse(key)) for key in keys)
    return False


def imports_a_driver(node):
    return imported(node, "duckdb|psycopg|sqlite3")


def parses_sql(node):
    return imported(node, "sqlglot") and ast.unparse(node) != "from sqlglot import exp"


def names_validity_columns(node):
    return isinstance(node, ast.Constant) and re.search("valid_(from|to)", str(node.value))


def reaches_for_the_database(node):
    return isinstance(node, ast.Attribute) and node.attr == "database"


def imported(node, packages):
    pattern = rf"(import|from) ({packages})\b"
    return isinstance(node, ast.Import | ast.ImportFrom) and re.match(pattern, ast.unparse(node))


# Each rule with the places that are exempt from it, and some code that breaks it.
RULES = {
    asks_which_engine: (
        # `sql/parse` asks which dialect a user wrote in, and `sql/translate` lists translators.
        ("engines/", "sql/postgres/", "sql/parse.py", "sql/translate.py", "ledger/drivers.py"),
        ["at.is_postgres", "name == 'duckdb'", "d is DUCKDB", "isinstance(s, PostgresSession)"],
    ),
    imports_a_driver: (
        ("engines/", "ledger/postgres.py", "ledger/sqlite.py"),
        ["import duckdb", "from psycopg.errors import Error"],
    ),
    parses_sql: (("sql/",), ["import sqlglot", "from sqlglot import exp, parse_one"]),
    names_validity_columns: (("storage/",), ["f'where valid_to > {version}'"]),
    reaches_for_the_database: (("api/",), ["store.database.read()"]),
}


@pytest.mark.parametrize("rule", RULES)
def test_the_source_keeps_the_rule(rule):
    exempt, examples = RULES[rule]
    assert all(any(map(rule, ast.walk(ast.parse(example)))) for example in examples)
    checked = {name: tree for name, tree in TREES.items() if not name.startswith(exempt)}
    assert checked
    found = [f"{name}:{n.lineno}" for name in checked for n in ast.walk(checked[name]) if rule(n)]
    assert found == []


def test_no_class_name_is_used_twice():
    nodes = (node for tree in TREES.values() for node in ast.walk(tree))
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_module_and_package_says_what_it_is_for():
    assert [name for name, tree in TREES.items() if not ast.get_docstring(tree)] == []


def test_the_architecture_page_names_real_files():
    page = (SOURCE.parents[1] / "docs" / "architecture.md").read_text(encoding="utf-8")
    named = set(re.findall(r"`((?!tests/)\w+/[\w/]+\.py)`", page))
    assert named and named - set(TREES) == set()
