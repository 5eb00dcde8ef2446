"""Converts one build to a Parquet file, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.labels import Labels
from tablewright.engines.types import arrow_schema
from tablewright.masters import Progress
from tablewright.masters.config import MasterConfig
from tablewright.masters.labels import described

ROW_GROUP_BYTES = 128 * 2**20
"""The unit in which a lift loads and resumes. Smaller groups bloat a wide file's footer."""

Columns = list[dict[str, Any]]
_Report = Callable[[int, int], object]


def convert(
    config: MasterConfig, build: Path, parquet: Path, missing: Path, progress: Progress
) -> tuple[int, Columns]:
    """Write the rows and the special missing values, and return the row count and the columns."""
    report = partial(progress, f"Reading {build.name}")
    if build.suffix.lower() in (".sas7bdat", ".xpt"):
        return _convert_sas(config, build, parquet, missing, report)
    from tablewright.declarations.files import OPTIONS, file, file_format
    from tablewright.formats.read import read_rows

    is_text = "encoding" in OPTIONS[file_format(build)]
    source = file(build, encoding=config.encoding) if is_text else build
    with read_rows(source, columns={}, extra="add", table=config.name, private=True) as rows:
        _write(parquet, arrow_schema(rows.columns), rows.batches(), rows.count, report)
        labels = dict(rows.labels)
        return rows.count, [
            described(name, kind, labels.get(name, Labels())) for name, kind in rows.columns.items()
        ]


def _convert_sas(
    config: MasterConfig, build: Path, parquet: Path, missing: Path, report: _Report
) -> tuple[int, Columns]:
    from tablewright.declarations.files import file
    from tablewright.formats.datasets.reader import SPECIAL_MISSING, Dataset

    sas = Dataset(file(build, encoding=config.encoding))
    if config.catalog:
        sas.value_labels(config.catalog)
    codes: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def batches(writer: pq.ParquetWriter) -> Iterator[pa.RecordBatch]:
        for batch, special in sas.read():
            if special.num_rows:
                writer.write_table(special)
                counts = special.group_by(["variable", "code"]).aggregate([([], "count_all")])
                for count in counts.to_pylist():
                    codes[count["variable"]][count["code"]] += count["count_all"]
            yield batch

    with pq.ParquetWriter(missing, SPECIAL_MISSING) as writer:
        _write(parquet, sas.schema, batches(writer), sas.rows, report)
    columns = [described(c.name, c.type, sas.labels(c)) for c in sas.columns]
    for column in columns:
        if column["name"] in codes:
            column["special_missing"] = dict(sorted(codes[column["name"]].items()))
    return sas.rows, columns


def _write(
    parquet: Path, schema: pa.Schema, batches: Iterable[pa.RecordBatch], total: int, report: _Report
) -> None:
    group: list[pa.RecordBatch] = []
    done = size = 0
    with pq.ParquetWriter(parquet, schema, compression="zstd") as writer:
        for batch in batches:
            group.append(batch)
            done, size = done + batch.num_rows, size + batch.get_total_buffer_size()
            if size >= ROW_GROUP_BYTES:
                writer.write_table(pa.Table.from_batches(group))
                group, size = [], 0
            report(done, total)
        if group:
            writer.write_table(pa.Table.from_batches(group))
