import gc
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


def pytest_configure():
    # Keeps the developer's own Prefect from tracking the tests' runs.
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_PROFILES_PATH"] = os.devnull
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # compiling outlasts these short chains
    gc.set_threshold(100_000)


@pytest.fixture(autouse=True)
def _away_from_home(tmp_path, monkeypatch):
    monkeypatch.delenv("PREFECT_PROFILES_PATH", raising=False)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect-home"))
    monkeypatch.chdir(tmp_path)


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
