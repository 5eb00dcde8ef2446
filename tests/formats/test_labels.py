"""Labels as the metadata of Arrow fields."""

import pyarrow as pa
import pyarrow.parquet as pq

from tablewright.declarations.labels import Labels, file_labels
from tablewright.formats.labels import labelled_schema, schema_labels


def test_labels_keep_the_types_of_their_codes_through_parquet(tmp_path):
    labels = {
        "sex": file_labels("stata", "Kjønn", {1.0: "M", 2.5: "F", "a": "No"}, "%8.0g", text=False),
        "ward": file_labels("spss", "", {"a": "Acute", "1": "First"}, None, text=True),
    }
    schema = pa.schema({"id": pa.int64(), "sex": pa.float64(), "ward": pa.string()})
    pq.write_table(labelled_schema(schema, labels).empty_table(), tmp_path / "a.parquet")
    assert schema_labels(pq.read_schema(tmp_path / "a.parquet")) == {
        "sex": Labels("Kjønn", {1: "M", 2.5: "F"}, {".a": "No"}, "%8.0g", "stata"),
        "ward": Labels(values={"a": "Acute", "1": "First"}),
    }
