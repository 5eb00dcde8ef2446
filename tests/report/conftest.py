import pytest

from tests.report import institute


@pytest.fixture(scope="session")
def troubled(tmp_path_factory):
    """The institute on DuckDB, after its bad day. Tests only read it."""
    return institute.play(tmp_path_factory.mktemp("institute"))


@pytest.fixture(scope="session")
def crowded(tmp_path_factory):
    """200 pipelines: ten chains of ten, a fan of sixty, and forty on their own."""
    source = """
    import tablewright as tw

    def add(name, **keywords):
        def work():
            if name in ("chain_7_step_3", "county_41"):
                raise OSError
        tw.pipeline(name=name, **keywords)(work)

    for chain in range(10):
        add(f"chain_{chain}_step_0", every="1 day", start=f"{chain:02}:00")
        for step in range(1, 10):
            add(f"chain_{chain}_step_{step}", inputs=[f"chain_{chain}_step_{step - 1}"])
    add("hub", every="6 hours")
    for county in range(59):
        add(f"county_{county}", inputs=["hub"])
    for number in range(40):
        add(f"lone_{number}" + "_with_a_very_long_name" * (number % 5), every="1 hour")
    """
    project = institute.create(tmp_path_factory.mktemp("crowded"), source)
    project.run(now=institute.NOW, quiet=True)
    return project
