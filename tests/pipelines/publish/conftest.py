import pytest

from tests.pipelines.lab import Lab


@pytest.fixture(
    params=[
        "duckdb-sequential",
        "duckdb-workers",
        "duckdb-dask",
        "postgres-sequential",
        "postgres-workers",
    ]
)
def anywhere(request, tmp_path):
    """A project on each engine, with each way of running plans."""
    engine, mode = request.param.split("-")
    options = {"workers": 2} if mode == "workers" else {}
    if mode == "dask":
        options = {"executor": f"dask:{request.getfixturevalue('cluster').address}"}
    return Lab(tmp_path / "project", request.getfixturevalue(f"{engine}_url"), **options)
