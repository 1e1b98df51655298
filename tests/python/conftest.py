from tests.launch.conftest import sweep  # noqa: F401
