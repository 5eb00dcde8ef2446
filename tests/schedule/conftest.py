from tests.pipelines.conftest import folder  # noqa: F401
