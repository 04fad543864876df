import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from projects import Sandbox

settings.register_profile(
    "liftwatch",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("liftwatch")


@pytest.fixture(scope="session")
def datasets():
    """The folder of public experiment data, which is no part of the project."""
    folder = os.environ.get("LIFTWATCH_DATASETS")
    if not folder:
        pytest.skip("LIFTWATCH_DATASETS is not set")
    return Path(folder).resolve()


@pytest.fixture
def project(tmp_path):
    return Sandbox(tmp_path / "project")
