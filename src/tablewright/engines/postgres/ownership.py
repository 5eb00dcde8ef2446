"""Makes a connection work as the store's owning role, so that the role owns all that it creates."""

from typing import NamedTuple

import psycopg

from tablewright.engines.location import CATALOG_SCHEMA
from tablewright.engines.postgres.connection import Driver
from tablewright.engines.postgres.locks import QUEUE_SECONDS

# A condition on pg_namespace, for the schemas that hold the store's tables.
IS_PRIVATE = f"(nspname = '{CATALOG_SCHEMA}' or starts_with(nspname, '_tw_'))"

# A store belongs to whoever owns its catalog. A new one goes to the owner of its schema or of the
# database, if the connecting role is a member, and otherwise to that role.
_OWNER = f"""
select o.owner, datdba, pg_has_role(session_user, o.owner, '{{may_set}}') as is_member
from pg_database, coalesce(
    (select relowner from pg_class where relnamespace = to_regnamespace('{CATALOG_SCHEMA}')
        and relname in ('entries', 'ledger_marks') order by relname limit 1),
    (select nspowner from pg_namespace
        where nspname = '{CATALOG_SCHEMA}' and pg_has_role(nspowner, '{{may_set}}')),
    case when pg_has_role(datdba, '{{may_set}}') then datdba end,
    (select oid from pg_roles where rolname = current_user)
) o (owner) where datname = current_database()
"""
# Release 0.1 left objects with the member that made them, and tables without a replica identity.
# A public schema is ours if it was made with its private one, and a view if it has our query.
_REPAIRS = f"""
select 1, format('alter schema %s owner to %s', s.oid::regnamespace, owner::regrole)
from (select * from pg_namespace where {IS_PRIVATE}) n join pg_namespace s on s.oid = n.oid
    or ('_tw_' || lower(s.nspname) = n.nspname and s.nspowner = n.nspowner
        and s.nspname <> 'public')
where s.nspowner <> owner and pg_has_role(s.nspowner, 'usage')
union all
select 2, format('alter table %s owner to %s', c.oid::regclass, owner::regrole)
from pg_class c join pg_namespace n on n.oid = relnamespace
where relkind = 'r' and {IS_PRIVATE} and relowner <> owner and pg_has_role(relowner, 'usage')
union all
select 3, format('alter view %s owner to %s', c.oid::regclass, owner::regrole)
from pg_class c where c.oid >= 16384 and case
    when relkind = 'v' and relowner <> owner and pg_has_role(relowner, 'usage') then exists (
        select from pg_rewrite w join pg_depend d on (classid, objid) = (w.tableoid, w.oid)
        join pg_class t on (refclassid, refobjid) = (t.tableoid, t.oid)
        join pg_namespace n on n.oid = t.relnamespace
        where ev_class = c.oid and {IS_PRIVATE} and strpos(ev_action, ':aliasname stored ') > 0)
    end
union all
select 4, format('alter table %s replica identity full', c.oid::regclass)
from pg_class c join pg_namespace n on n.oid = relnamespace
where exists (select from pg_publication) and relkind = 'r' and {IS_PRIVATE} and relreplident = 'd'
    and not exists (select from pg_index where indrelid = c.oid and indisprimary)
"""


class OwningRole(NamedTuple):
    """The role that owns the store, by its quoted name."""

    name: str
    # Whether the connection works as it. Another role can only use what it has been granted.
    is_assumed: bool
    owns_database: bool


def assume_owner(connection: Driver) -> OwningRole:
    """Switch to the owning role where that is allowed. `session_user` still names who connected."""
    may_set = "set" if connection.info.server_version >= 160_000 else "member"
    [(name, is_member, owns_database, is_current, repairs)] = connection.execute(
        "select owner::regrole::text, is_member, pg_has_role(owner, datdba, 'usage'), "
        "pg_get_userbyid(owner) = current_user, "
        f"array(select statement from ({_REPAIRS}) r (step, statement) order by step) "
        f"from ({_OWNER.format(may_set=may_set)}) o".encode()
    ).fetchall()
    if is_member:
        _repair(connection, repairs)
        if not is_current:
            connection.execute(f"set role {name}".encode())
    return OwningRole(name, is_member, owns_database)


def _repair(connection: Driver, statements: list[str]) -> None:
    """What cannot be repaired now is left to a later connection, and its use gives advice."""
    for statement in statements:
        try:
            connection.execute(f"set local lock_timeout = '{QUEUE_SECONDS}s'; {statement}".encode())
        except psycopg.errors.LockNotAvailable:
            return
        except psycopg.Error:
            if connection.closed:
                raise
