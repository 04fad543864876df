"""Where a project keeps its files."""

from pathlib import Path


def project_file(folder: Path) -> Path:
    return folder / "liftwatch.toml"


def results_file(folder: Path) -> Path:
    return folder / "results.duckdb"


def private_folder(folder: Path) -> Path:
    return folder / ".liftwatch"


def store_file(folder: Path) -> Path:
    """Events and looks, and the record of files, runs and alerts."""
    return private_folder(folder) / "store.duckdb"


def scratch_folder(folder: Path) -> Path:
    """For temporary files. Emptied by whoever takes the project's lock."""
    return private_folder(folder) / "scratch"
