from tests.launch.conftest import page, sweep  # noqa: F401
