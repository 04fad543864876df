"""Finds the Prefect API that should track a run, without paying for Prefect's import."""

import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage import layout


def configured_api() -> str | None:
    """Prefect's `api.url`, from the places where Prefect looks and in its order."""
    return _setting("api", "url") or _active_profile().get("PREFECT_API_URL")


def served_api(folder: Path) -> str | None:
    """The API of this project's `serve`. The lock tells a live one from a killed one's note."""
    try:
        url = _note(folder).read_text(encoding="utf-8")
        with _serve_lock(folder).acquire(blocking=False):
            return None
    except Timeout:
        return url
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def sole_server(folder: Path) -> Iterator[None]:
    """Held by `serve` for as long as it lives."""
    try:
        held = _serve_lock(folder).acquire(timeout=2)  # a run may be probing it
    except Timeout:
        raise LiftwatchError(f"another `liftwatch serve` is already serving {folder}") from None
    with held:
        _note(folder).unlink(missing_ok=True)
        yield


@contextmanager
def announced(folder: Path, url: str) -> Iterator[None]:
    """Has the project's runs tracked at `url`."""
    _note(folder).write_text(url, encoding="utf-8")
    try:
        yield
    finally:
        _note(folder).unlink(missing_ok=True)


def _note(folder: Path) -> Path:
    return layout.private_folder(folder) / "serve.url"


def _serve_lock(folder: Path) -> FileLock:
    return FileLock(layout.private_folder(folder) / "serve.lock")


def _setting(*key: str) -> Any:
    variable = "_".join(("prefect", *key)).upper()
    return (
        os.environ.get(variable)
        or _dotenv().get(variable)
        or _in_toml(Path("prefect.toml"), *key)
        or _in_toml(Path("pyproject.toml"), "tool", "prefect", *key)
    )


def _dotenv() -> dict[str, str | None]:
    if not Path(".env").is_file():
        return {}
    from dotenv import dotenv_values

    try:
        return dotenv_values(".env")
    except (OSError, UnicodeError):  # it may be another tool's
        return {}


def _active_profile() -> dict[str, str]:
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    path = Path(os.path.expanduser(_setting("profiles_path") or home / "profiles.toml"))  # noqa: PTH111 (a user may have no home)
    active = os.environ.get("PREFECT_PROFILE") or _in_toml(path, "active")
    return _in_toml(path, "profiles", active) or {}


def _in_toml(path: Path, *key: str) -> Any:
    """None also where the file is missing or broken: it is not ours, and must not stop a run."""
    try:
        found = tomllib.loads(path.read_text(encoding="utf-8"))
        for part in key:
            found = found[part]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return found
