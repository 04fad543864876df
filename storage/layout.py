"""Where a project keeps its files."""

import hashlib
import re
from pathlib import Path


def project_file(folder: Path) -> Path:
    return folder / "liftwatch.toml"


def results_file(folder: Path) -> Path:
    return folder / "results.duckdb"


def private_folder(folder: Path) -> Path:
    return folder / ".liftwatch"


def store_file(folder: Path) -> Path:
    """Events, and the record of files, runs and alerts."""
    return private_folder(folder) / "store.duckdb"


def scratch_folder(folder: Path) -> Path:
    """For temporary files. Emptied by whoever takes the project's lock."""
    return private_folder(folder) / "scratch"


def experiment_file(folder: Path, experiment: str) -> Path:
    """One experiment's looks. The digest keeps apart names that a file system would not."""
    slug = re.sub(r"[^a-z0-9]+", "-", experiment.lower())[:40]
    digest = hashlib.sha256(experiment.encode()).hexdigest()[:12]
    return private_folder(folder) / "experiments" / f"{slug}-{digest}.duckdb"
