"""Writes a tree as PostgreSQL's SQL, node by node. A node without a rule is refused."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp
from sqlglot.errors import ErrorLevel

from tablewright.declarations.limits import MAX_SQL_LENGTH
from tablewright.declarations.types import FLOATS, INTEGER_DIGITS, canonical_type
from tablewright.engines.macros import MACROS, Macro
from tablewright.engines.postgres.dialect import POSTGRES
from tablewright.errors import DefinitionError, LimitError
from tablewright.sql.parse import parse
from tablewright.sql.postgres import instants
from tablewright.sql.postgres.aggregates import aggregate
from tablewright.sql.postgres.casts import convert, try_cast
from tablewright.sql.postgres.numeric import NUMERIC
from tablewright.sql.postgres.queries import expand_condition, expand_query, mark_aggregates
from tablewright.sql.postgres.regex import REGEX
from tablewright.sql.postgres.rules import refusal
from tablewright.sql.postgres.text import TEXT
from tablewright.sql.postgres.time import TIME
from tablewright.sql.types import NULL, Types

# Nodes that sqlglot can write once the expressions inside them are translated.
_CLAUSES = (
    *(exp.Select, exp.SetOperation, exp.Subquery, exp.With, exp.CTE, exp.From, exp.Join),
    *(exp.Table, exp.TableAlias, exp.Lateral, exp.Values, exp.Tuple, exp.Where, exp.Having),
    *(exp.Group, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Order, exp.Ordered, exp.Distinct),
    *(exp.Limit, exp.Offset, exp.Fetch, exp.LimitOptions, exp.Alias, exp.Star, exp.Var),
    *(exp.Window, exp.WindowSpec, exp.Exists, exp.Any, exp.All, exp.Unnest),
)
_NOT_IN_POSTGRES = {
    "by_name": "UNION BY NAME",
    "qualify": "QUALIFY",
    "sample": "Sampling",
    "pivots": "PIVOT",
    "percent": "LIMIT with a percentage",
    "except_": "EXCLUDE",
}
_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.NullSafeEQ: "is not distinct from",
    exp.NullSafeNEQ: "is distinct from",
}
_ARITHMETIC: dict[type[exp.Expr], str] = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*"}
_FUNCTIONS = {**NUMERIC, **TEXT, **REGEX, **TIME, exp.TryCast: try_cast}


def translate(
    tree: exp.Expr,
    columns: Mapping[str, str] | None,
    tables: Mapping[str, Mapping[str, str]] | None,
) -> str:
    """Return a tree as PostgreSQL's SQL. The arguments are those of `render`."""
    tree = mark_aggregates(tree)
    if tables is not None:
        tree = expand_condition(tree, columns, tables) if columns else expand_query(tree, tables)
    return PostgresWriter(Types(columns or {}, tables or {})).write(tree)


class PostgresWriter:
    """Inside a macro's body, `arguments` has the SQL for each of its parameters."""

    def __init__(self, types: Types, arguments: Mapping[str, str] | None = None) -> None:
        self.types, self._arguments = types, arguments

    def write(self, node: exp.Expr) -> str:
        if isinstance(node, exp.Window):
            return self._window(node)
        if isinstance(node, _CLAUSES):
            return _postgres_sql(self._clause(node))
        sql = self._expression(node)
        if len(sql) > 4 * MAX_SQL_LENGTH:
            raise LimitError("An expression is too deeply nested for PostgreSQL. Split it up.")
        return sql

    def typed(self, node: exp.Expr, kind: str) -> str:
        """Write an expression, converted to a type as DuckDB would convert it."""
        return convert(self.write(node), self.types.of(node), kind)

    def sortable(self, node: exp.Expr) -> str:
        """Write an expression so that text sorts by its bytes."""
        sql = self.write(node)
        return f'(({sql}) collate "C")' if self.types.of(node) == "text" else sql

    def _clause(self, node: exp.Expr) -> exp.Expr:
        for key, feature in _NOT_IN_POSTGRES.items():
            if node.args.get(key):
                raise refusal(feature)
        if isinstance(node, exp.Unnest) and (len(node.expressions) > 1 or node.args.get("offset")):
            raise refusal("This form of unnest()")
        if isinstance(node, exp.Join) and node.method not in ("", "NATURAL"):
            raise refusal(f"{node.method} JOIN")
        return type(node)(**{key: self._part(node, key, v) for key, v in node.args.items()})

    def _part(self, parent: exp.Expr, key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._part(parent, key, item) for item in value]
        if not isinstance(value, exp.Expr):
            return value
        if isinstance(value, exp.Identifier):
            return exp.to_identifier(POSTGRES.identifier(value.name), quoted=True)
        if isinstance(value, _CLAUSES) and (key == "windows" or not isinstance(value, exp.Window)):
            return self._clause(value)
        item = parent if isinstance(parent, exp.Alias) else value
        if item.arg_key == "expressions" and (text := self._as_text_of_union(item)):
            return exp.Var(this=POSTGRES.in_byte_order(text))
        is_sort_key = isinstance(parent, exp.Ordered) and not _is_output_reference(value)
        if is_sort_key or isinstance(parent, exp.Alias | exp.Select):
            return exp.Var(this=self.sortable(value))
        if isinstance(parent, exp.Group) and value.is_string:
            return exp.Var(this=POSTGRES.cast(self.write(value), "text"))
        return exp.Var(this=self.write(value))

    def _as_text_of_union(self, item: exp.Expr) -> str | None:
        """Write a column of a set operation's arm as text, if DuckDB makes the whole column text.

        PostgreSQL would refuse the mix, or turn a quoted '01' into the other side's number.
        """
        arm, value = item.parent, item.unalias()
        # An arm that is sorted must be sorted by its own type.
        if not isinstance(arm, exp.Select) or (arm.args.get("order") and not value.is_string):
            return None
        outer, kind = arm.parent, None
        while isinstance(outer, exp.SetOperation | exp.Subquery):
            if isinstance(outer, exp.SetOperation):
                own = kind or self.types.of(value)
                if (kind := self.types.output(outer, item.index or 0)) == "text":
                    return POSTGRES.cast(convert(self.typed(value, own), own, kind), kind)
            if outer.args.get("order"):
                break
            outer = outer.parent
        return None

    def _window(self, node: exp.Window) -> str:
        frame = {key: self._part(node, key, v) for key, v in node.args.items() if key != "this"}
        over = _postgres_sql(exp.Window(this=exp.Var(this="f"), **frame)).removeprefix("f")
        return aggregate(self, node.this, over)

    def _expression(self, node: exp.Expr) -> str:
        write, kind = self.write, type(node)
        if isinstance(node, exp.Column) and self._arguments:
            return self._arguments[node.name]
        if isinstance(node, exp.Column):
            return ".".join(POSTGRES.quote(part.name) for part in node.parts)
        if node.is_string or isinstance(node, exp.RawString | exp.ByteString):
            return POSTGRES.text(node.name)
        if isinstance(node, exp.Literal):
            exact = node.name.isdigit() and len(node.name) < 19
            return node.name if exact else POSTGRES.cast(f"'{node.name}'", self.types.of(node))
        if isinstance(node, exp.Null | exp.Boolean):
            return node.sql()
        if isinstance(node, exp.Placeholder) and node.name.isdigit():
            return f"${node.name}"
        if isinstance(node, exp.Paren):
            return f"({write(node.this)})"
        if isinstance(node, exp.And | exp.Or):
            sides = (self.typed(side, "boolean") for side in (node.this, node.expression))
            return f"({f' {node.key} '.join(sides)})"
        if isinstance(node, exp.Not):
            return f"(not {self.typed(node.this, 'boolean')})"
        if isinstance(node, exp.Is):
            negated = "not " if node.args.get("negate") else ""
            return f"({write(node.this)} is {negated}{write(node.expression)})"
        if kind is exp.NullSafeEQ and not isinstance(node.this, exp.Tuple):
            kinds = [self.types.of(side) for side in (node.this, node.expression)]
            if kinds[0] == kinds[1] != NULL:
                return f"({POSTGRES.same(write(node.this), write(node.expression), kinds[0])})"
        if kind in _COMPARISONS:
            left, right = self._compared(node.this, node.expression, ordered=kind is not exp.EQ)
            return f"({left} {_COMPARISONS[kind]} {right})"
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = (node.args["low"], node.args["high"])
            return "({} between {} and {})".format(*self._compared(node.this, *bounds))
        if isinstance(node, exp.In) and (query := node.args.get("query")):
            return "({} in {})".format(*self._compared(node.this, query, ordered=False))
        if isinstance(node, exp.In) and node.expressions:
            value, *options = self._compared(node.this, *node.expressions, ordered=False)
            return f"({value} in ({', '.join(options)}))"
        if kind in _ARITHMETIC:
            return self._arithmetic(node, _ARITHMETIC[kind])
        if isinstance(node, exp.Grouping):
            return f"grouping({', '.join(map(write, node.expressions))})"
        if isinstance(node, exp.Case):
            return self._case(node)
        if kind is exp.Cast:
            return self.typed(node.this, self._storable(node))
        name = node.name.lower() if isinstance(node, exp.Anonymous) else kind
        if name in _FUNCTIONS:
            return _FUNCTIONS[name](self, node)
        if isinstance(name, str) and name in MACROS:
            return self._macro(node, MACROS[name])
        return aggregate(self, node)

    def _macro(self, call: exp.Expr, macro: Macro) -> str:
        given = zip(macro.parameters.items(), call.expressions, strict=True)
        arguments = {name: f"({self.typed(value, kind)})" for (name, kind), value in given}
        return PostgresWriter(Types(macro.parameters), arguments).write(parse(macro.body))

    def _storable(self, node: exp.Expr) -> str:
        try:
            return canonical_type(self.types.of(node))
        except DefinitionError:
            raise refusal(f"The type {self.types.of(node)}") from None

    def _compared(self, *operands: exp.Expr, ordered: bool = True) -> list[str]:
        if isinstance(operands[0], exp.Tuple):
            return [self.write(operand) for operand in operands]
        kinds = {self.types.of(operand) for operand in operands if not operand.is_string} - {NULL}
        if "real" in kinds and len(kinds) > 1:
            # PostgreSQL would compare in double precision, where 0.1 is another number.
            if any(operand.find(exp.Query) for operand in operands[1:]):
                raise refusal("Comparing a real with a subquery of another type")
            return [self.typed(operand, self.types.common(*kinds)) for operand in operands]
        by_bytes = ordered and kinds <= {"text"}
        first = self.sortable(operands[0]) if by_bytes else self.write(operands[0])
        return [first, *map(self.write, operands[1:])]

    def _arithmetic(self, node: exp.Expr, operator: str) -> str:
        kind, sides = self.types.of(node), (node.this, node.expression)
        kinds = [self.types.of(side) for side in sides]
        if kind == NULL:
            return "null"
        if kinds == ["date", "date"]:
            return POSTGRES.cast(f" {operator} ".join(map(self.write, sides)), kind)
        if kind == "interval" and "timestamptz" in kinds:
            return instants.difference(*(self.typed(side, "timestamptz") for side in sides))
        if set(kinds) == {"timestamptz", "interval"}:
            moment, span = map(self.write, sides if kinds[1] == "interval" else sides[::-1])
            return instants.add(moment, f"(- {span})" if operator == "-" else span)
        if kind == "date":
            operands = [
                self.typed(side, "date" if own == "date" else "integer")
                for side, own in zip(sides, kinds, strict=True)
            ]
        elif kind in INTEGER_DIGITS or kind in FLOATS:
            operands = [POSTGRES.cast(self.write(side), kind) for side in sides]
        else:
            operands = [self.write(side) for side in sides]
        return f"({f' {operator} '.join(operands)})"

    def _case(self, node: exp.Case) -> str:
        kind = self.types.of(node)
        parts = []
        for branch in node.args["ifs"]:
            if node.this:
                test = " = ".join(self._compared(node.this, branch.this, ordered=False))
            else:
                test = self.typed(branch.this, "boolean")
            parts.append(f"when {test} then {self.typed(branch.args['true'], kind)}")
        if default := node.args.get("default"):
            parts.append(f"else {self.typed(default, kind)}")
        return f"(case {' '.join(parts)} end)"


def _postgres_sql(node: exp.Expr) -> str:
    return node.sql("postgres", copy=False, comments=False, unsupported_level=ErrorLevel.RAISE)


def _is_output_reference(value: exp.Expr) -> bool:
    """Whether an ORDER BY term is a position or an alias, which must stay bare."""
    order = value.find_ancestor(exp.Order)
    query = order.parent if order else None
    if not isinstance(query, exp.Query):
        return False
    bare = isinstance(value, exp.Column) and not value.table
    return value.is_int or (bare and value.name in query.named_selects)
