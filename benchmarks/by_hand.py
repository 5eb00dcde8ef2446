"""A table with history in plain SQL, as a careful engineer would write it for one known schema."""

import io
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

_POSTGRES_TYPES = {"double": "double precision"}


class ByHand:
    """Current rows in `t`, past ones in `t_past`. Repeated keys are refused."""

    def __init__(self, url: str, columns: dict[str, str], key: list[str], limit: str = "") -> None:
        self.postgres = url.startswith("postgresql")
        self.columns, self.key = columns, key
        if self.postgres:
            import psycopg

            self.connection = psycopg.connect(url, autocommit=True)
            self.connection.execute("set work_mem = '128MB'; set jit = off")
        else:
            self.connection = duckdb.connect(url, config={"memory_limit": limit} if limit else {})
        self.run = self.connection.execute
        spelled = _POSTGRES_TYPES if self.postgres else {}
        self._typed = ", ".join(f"{n} {spelled.get(kind, kind)}" for n, kind in columns.items())

    def close(self) -> None:
        self.connection.close()

    def create(self, path: Path | None = None) -> None:
        self.run("begin")
        self.run(f"create table t ({self._typed}, valid_from bigint)")
        self.run(f"create table t_past ({self._typed}, valid_from bigint, valid_to bigint)")
        if path:
            new = self._staged(path)
            self._refuse_repeats(new)
            self.run(f"insert into t select *, 1 from {new}")
        if self.postgres:
            self.run(f"alter table t add primary key ({', '.join(self.key)}); analyze t")
        self.run("commit")

    def replace(self, path: Path, version: int) -> None:
        values = [name for name in self.columns if name not in self.key]
        differs = " or ".join(f"n.{name} is distinct from o.{name}" for name in values)
        row_id, first = "ctid" if self.postgres else "rowid", self.key[0]
        self.run("begin")
        new = self._staged(path)
        self._refuse_repeats(new)
        self.run(
            f"create temp table diff as select o.{row_id} as rid, n.* "
            f"from {new} n full join t o on "
            + " and ".join(f"n.{name} = o.{name}" for name in self.key)
            + f" where n.{first} is null or o.{first} is null or {differs}"
        )
        gone = "ctid = any(array(select rid from diff))"
        gone = gone if self.postgres else "rowid in (select rid from diff)"
        self.run(f"insert into t_past select *, {version} from t where {gone}")
        self.run(f"delete from t where {gone}")
        names = ", ".join(self.columns)
        self.run(f"insert into t select {names}, {version} from diff where {first} is not null")
        self.run("drop table diff")
        self.run("commit")

    def insert(self, row: dict[str, object], version: int) -> None:
        self.run("begin")
        if self.run(f"select 1 from t where {self._is(row)}").fetchall():
            raise ValueError("the key is there already")
        self._add(row, version)
        self.run("commit")

    def upsert(self, row: dict[str, object], version: int) -> None:
        self.run("begin")
        self.run(f"insert into t_past select *, {version} from t where {self._is(row)}")
        self.run(f"delete from t where {self._is(row)}")
        self._add(row, version)
        self.run("commit")

    def _is(self, row: dict[str, object]) -> str:
        return " and ".join(f"{name} = {row[name]!r}" for name in self.key)

    def _add(self, row: dict[str, object], version: int) -> None:
        self.run(f"insert into t values ({', '.join(map(repr, row.values()))}, {version})")

    def _refuse_repeats(self, new: str) -> None:
        grouped = f"select 1 from {new} group by {', '.join(self.key)} having count(*) > 1 limit 1"
        if self.run(grouped).fetchall():
            raise ValueError("a key is repeated")

    def _staged(self, path: Path) -> str:
        if self.postgres:
            self.run(f"create temp table new ({self._typed}) on commit drop")
            options = pyarrow.csv.WriteOptions(include_header=False)
            with (
                self.connection.cursor().copy("copy new from stdin (format csv)") as copy,
                closing(pq.ParquetFile(path)) as file,
            ):
                for batch in file.iter_batches():
                    pyarrow.csv.write_csv(pa.table(batch), text := io.BytesIO(), options)
                    copy.write(text.getvalue())
            self.run("analyze new")
            return "new"
        if path.suffix == ".csv":
            reading = f"read_csv($1, header = true, columns = {self.columns})"
            self.run(f"create or replace temp table new as from {reading}", [str(path)])
            return "new"
        return "read_parquet('{}')".format(str(path).replace("'", "''"))
