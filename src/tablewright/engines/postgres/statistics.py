"""Keeps text out of the planner's statistics, for a role that could not purge it from there.

Only the database's owner can rewrite pg_statistic, where ANALYZE stores sample values.
"""

from tablewright.engines.base import Session

# A column of variable length is still sampled if an index needs that, or if it has statistics
# already, which only a new sample replaces.
_CHANGES = """
select string_agg(format('alter %I set statistics %s', attname, -sampled::integer), ', ') from (
    select attname, attstattarget, exists (
        select from pg_index where indrelid = attrelid and attnum = any(indkey)
    ) or exists (
        select from pg_stats s
        where s.schemaname = nspname and s.tablename = relname and s.attname = a.attname
    ) as sampled
    from pg_attribute a join pg_class c on c.oid = attrelid
    join pg_namespace n on n.oid = relnamespace
    where attrelid = to_regclass($1) and attnum > 0 and attlen = -1
) q where sampled = (attstattarget is not distinct from 0)
"""


def limit_sampling(session: Session, table: str) -> None:
    if changes := session.value(_CHANGES, [table]):
        session.execute(f"alter table {table} {changes}")
