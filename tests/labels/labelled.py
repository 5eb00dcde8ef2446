"""Labelled rows for the tests."""

import pyarrow as pa

import tablewright as tw
from tablewright.formats.labels import labelled_table

SEX = tw.Labels("Sex", {1: "Male", 2: "Female"}, {".a": "Refused"}, "%8.0g", "stata")
AGE = tw.Labels("Age")
PLAIN = {"id": [1, 2, 3], "sex": [1, 2, 1], "age": [30, 40, 50]}


def labelled(columns=PLAIN, **labels):
    return labelled_table(pa.table(columns), labels or {"sex": SEX, "age": AGE})


def patients(store, **options):
    table = store.table("patients", key="id", **options)
    table.replace(labelled())
    return table
