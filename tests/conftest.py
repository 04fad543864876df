import gc
import os
from pathlib import Path

import pytest
from projects import Sandbox

from liftwatch.storage import database

# Started first, so that neither worker is left alone with one of them at the end.
LONGEST = ("doubts", "batching", "run", "contract", "serve", "counting", "tracked", "crashes")


def pytest_configure():
    # Keeps the developer's own Prefect from tracking the tests' runs.
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ["PREFECT_PROFILES_PATH"] = os.devnull
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
    # Compiling outlasts these short chains.
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
    os.environ["XLA_FLAGS"] = (
        "--xla_cpu_use_fusion_emitters=false "
        "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
    )
    # No test cuts the power, and none reads from a disk slow enough to need threads of its own.
    database.SETTINGS |= {"fsync_mode": "none", "async_threads": 0}
    gc.set_threshold(100_000)


def pytest_collection_modifyitems(items):
    """The longest files first, and the quick ones of `analysis` last, to fill the gaps."""
    items.sort(
        key=lambda item: (
            item.path.stem.removeprefix("test_") not in LONGEST,
            "analysis" in item.path.parts,
        )
    )
    gc.freeze()  # the libraries are loaded, and need not be searched for garbage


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
