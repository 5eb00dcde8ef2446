"""Reads and removes the privileges on a table or view."""

from collections.abc import Mapping

from tablewright.engines.base import Session
from tablewright.engines.dialect import quote

_GRANTEE = "case a.grantee when 0 then 'public' else a.grantee::regrole::text end"


def revoke_all(session: Session, relation: str) -> None:
    roles = session.value(
        f"select string_agg(distinct {_GRANTEE}, ', ') from pg_class, aclexplode(relacl) a "
        "where oid = to_regclass($1) and a.grantee <> relowner",
        [relation],
    )
    if roles:
        session.execute(f"revoke all on {relation} from {roles}")


def view_grants(session: Session, view: str, columns: Mapping[str, str], onto: str) -> list[str]:
    granted = session.fetch(
        f"select a.privilege_type, o.col, a.is_grantable, {_GRANTEE} "
        "from (select null::name as col, coalesce(relacl, acldefault('r', relowner)) as acl "
        "from pg_class where oid = to_regclass($1) union all "
        "select attname, attacl from pg_attribute where attrelid = to_regclass($1)) o, "
        "aclexplode(o.acl) a",
        [view],
    )
    return view_options(session, view, onto) + [
        f"grant {privilege}{f' ({quote(columns[column])})' if column else ''} on {onto} to {role}"
        + (" with grant option" if grantable else "")
        for privilege, column, grantable, role in granted
        if column is None or column in columns
    ]


def other_readers(session: Session, view: str, than: str) -> list[str]:
    found = session.fetch(
        "select distinct r.name "
        "from (select rolname::text from pg_roles union all select 'public') r(name), "
        "pg_attribute a join pg_attribute b using (attname) "
        "where a.attrelid = to_regclass($1) and b.attrelid = to_regclass($2) "
        "and has_column_privilege(r.name, a.attrelid, a.attnum, 'select') "
        "and not has_column_privilege(r.name, b.attrelid, b.attnum, 'select')",
        [view, than],
    )
    roles = sorted(name for (name,) in found)
    return ["public"] if "public" in roles else roles


def view_options(session: Session, view: str, onto: str) -> list[str]:
    """Statements that give `onto` a view's options, such as `security_invoker`."""
    query = "select unnest(reloptions) from pg_class where oid = to_regclass($1)"
    return [f"alter view {onto} set ({option})" for (option,) in session.fetch(query, [view])]
