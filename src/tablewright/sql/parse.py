"""Parses SQL text into a sqlglot tree, and writes a tree back as DuckDB SQL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import sqlglot
from sqlglot import TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError, TokenError

from tablewright.declarations.limits import MAX_SQL_DEPTH, MAX_SQL_LENGTH, SQL_TOO_DEEP
from tablewright.engines.dialect import DUCKDB, quote
from tablewright.errors import DefinitionError, LimitError
from tablewright.sql.reader import KEYWORDS, TablewrightDuckDB
from tablewright.sql.recursion import deep_recursion


def parse(sql: str, dialect: str = "duckdb") -> exp.Expr:
    """Parse one query or expression. SQL in another `dialect` is converted to DuckDB's."""
    if len(sql) > MAX_SQL_LENGTH:
        raise LimitError(f"SQL may have at most {MAX_SQL_LENGTH:,} characters.")
    if "\0" in sql:
        raise DefinitionError("SQL cannot contain a NUL character.")
    try:
        reader = sqlglot.Dialect.get_or_raise(TablewrightDuckDB if dialect == "duckdb" else dialect)
    except ValueError as error:
        raise DefinitionError(str(error)) from None
    with definition_errors():
        trees = [t for t in reader.parse(sql) if t and not isinstance(t, exp.Semicolon)]
        if len(trees) != 1:
            raise DefinitionError(f"Expected one SQL statement, but found {len(trees)}.")
        tree = _balanced(trees[0])
        if dialect != "duckdb":
            return parse(duckdb_sql(_with_integer_division(tree)))
    _check_depth(tree)
    for node in list(tree.find_all(exp.Not)):
        # `a is not null` is parsed as NOT (a is null), which binds more loosely than the original.
        operand = isinstance(node.parent, exp.Binary | exp.In | exp.Between)
        if operand and not isinstance(node.parent, exp.Connector):
            node.replace(exp.Paren(this=node.copy()))
    for call in list(tree.find_all(exp.Anonymous)):
        compared = isinstance(call.parent, exp.Predicate) and len(call.expressions) > 1
        if compared and call.name.lower() == "row":
            call.replace(exp.Tuple(expressions=call.expressions))
    return tree


def parse_query(sql: str, dialect: str) -> exp.Expr:
    """Parse a derived table's query. A bare PIVOT or VALUES becomes a SELECT."""
    tree = parse(sql, dialect)
    parts = {key for key, value in tree.args.items() if value}
    if isinstance(tree, exp.Pivot) and parts == {"this", "using", "group"}:
        # Without ON, it is an ordinary GROUP BY.
        group = tree.args["group"]
        shown = [*(key.copy() for key in group.expressions), *tree.args["using"]]
        return exp.Select(expressions=shown, from_=exp.From(this=tree.this), group=group)
    if isinstance(tree, exp.Pivot | exp.Values):
        return exp.select("*").from_(exp.Subquery(this=tree))
    return tree


def duckdb_text(sql: str, dialect: str) -> str:
    """Return a query's text in DuckDB's dialect, unchanged if it is in that dialect already."""
    return sql if dialect == "duckdb" else duckdb_sql(parse(sql, dialect))


def bind_parameters(sql: str, params: object) -> str:
    """Replace ?, $1 and $name with literals, so that they are typed like any other literal."""
    if params is None:
        return sql
    if isinstance(params, str | bytes) or not isinstance(params, Sequence | Mapping):
        raise DefinitionError("Parameters are a list, for ? and $1, or a dict, for $name.")
    values = params if isinstance(params, Mapping) else {str(n): v for n, v in enumerate(params, 1)}
    try:
        tokens = sqlglot.tokenize(sql, "duckdb")
    except TokenError:
        raise DefinitionError(
            "The SQL cannot be read: a quote or a comment is not closed."
        ) from None
    pieces, used, position, anonymous = [], set(), 0, 0
    for token, following in zip(tokens, [*tokens[1:], None], strict=True):
        if token.token_type in (TokenType.PLACEHOLDER, TokenType.QDCOLON):
            anonymous += 1
            name, end = str(anonymous), token.start + 1
        elif token.token_type is TokenType.PARAMETER and token.text == "$" and following:
            name, end = following.text, following.end + 1
        else:
            continue
        if name not in values:
            raise DefinitionError(f"No value was given for parameter {name}.")
        used.add(name)
        pieces += [sql[position : token.start], f" {DUCKDB.literal(values[name])} "]
        position = end
    if unused := set(values) - used:
        raise DefinitionError(f"The SQL has no place for parameter {min(unused)}.")
    return "".join([*pieces, sql[position:]])


def column_sql(name: str) -> str:
    """Return a column's name as a user would write it: quoted only where it must be."""
    plain = name.isascii() and name.isidentifier() and name.upper() not in KEYWORDS
    return name if plain else quote(name)


def duckdb_sql(tree: exp.Expr) -> str:
    """Return a tree as DuckDB SQL, without comments."""
    with definition_errors():
        return tree.sql("duckdb", comments=False, unsupported_level=ErrorLevel.RAISE)


@contextmanager
def definition_errors() -> Iterator[None]:
    """Allow deep recursion, and turn sqlglot's errors into DefinitionError or LimitError."""
    try:
        with deep_recursion():
            yield
    except RecursionError:
        raise LimitError(SQL_TOO_DEEP) from None
    except SqlglotError as error:
        if "recursion depth" in str(error):
            raise LimitError(SQL_TOO_DEEP) from None
        if isinstance(error, ParseError) and error.errors:
            first = error.errors[0]
            cause = str(first["description"]).partition(" <")[0].removesuffix(" but got")
            place = f"line {first['line']}, near {first['highlight']!r}"
            raise DefinitionError(f"The SQL cannot be read at {place}: {cause}.") from None
        raise DefinitionError(f"The SQL is not supported: {error}") from None


def _with_integer_division(tree: exp.Expr) -> exp.Expr:
    """Replace a division in which `7 / 2` is 3 with `//`, which divides non-integers as usual."""
    for node in reversed([node for node in tree.find_all(exp.Div) if node.args.get("typed")]):
        divisor = node.expression
        if node.args.get("safe"):
            divisor = exp.Nullif(this=divisor, expression=exp.Literal.number(0))
        division = exp.IntDiv(this=node.this, expression=divisor)
        tree = division if node is tree else tree
        node.replace(division)
    return tree


def _balanced(tree: exp.Expr) -> exp.Expr:
    """Rebalance long chains of AND or OR, so that their length does not count as nesting."""
    for chain in [node for node in tree.find_all(exp.Connector) if not node.same_parent][::-1]:
        terms = list(chain.flatten(unnest=False))
        if len(terms) > 16:
            while len(terms) > 1:
                pairs = zip(terms[::2], terms[1::2], strict=False)
                joined = [exp.Paren(this=type(chain)(this=a, expression=b)) for a, b in pairs]
                terms = [*joined, *terms[2 * len(joined) :]]
            tree = terms[0] if chain is tree else tree
            chain.replace(terms[0])
    return tree


def _check_depth(tree: exp.Expr) -> None:
    level, depth = [tree], 0
    while level:
        level = [child for node in level for child in node.iter_expressions()]
        depth += 1
        # A subquery takes three levels of the tree.
        if depth > 3 * MAX_SQL_DEPTH:
            raise LimitError(SQL_TOO_DEEP)
