"""The `create table` statement that a dry run leaves for review."""

from collections.abc import Mapping

from tablewright.declarations.names import split_name
from tablewright.declarations.table import Table
from tablewright.engines.dialect import Dialect, quote


def create_statement(table: Table, types: Mapping[str, str], dialect: Dialect) -> str:
    """The DDL of the table as SQL clients will see it."""

    def named(*names: str | None, joint: str = ", ") -> str:
        return joint.join(quote(dialect.public_name(name)) for name in names if name)

    name = named(*split_name(table.name), joint=".")
    lines = [f"{named(column)} {dialect.type(type_name)}" for column, type_name in types.items()]
    lines.append(f"primary key ({named(*table.key or ())})")
    lines += [f"unique ({named(*columns)})" for columns in (table.alt_keys or {}).values()]
    comments = [
        f"comment on column {name}.{named(column)} is {dialect.literal(text)};\n"
        for column, text in (table.comments or {}).items()
    ]
    return f"create table {name} (\n    " + ",\n    ".join(lines) + "\n);\n" + "".join(comments)
