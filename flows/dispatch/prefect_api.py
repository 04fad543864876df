"""Finds the Prefect API that should track a run, without paying for Prefect's import."""

import os
import secrets
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from filelock import FileLock, Timeout

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.storage import layout


@dataclass(frozen=True)
class Api:
    url: str
    login: str | None = field(default=None, repr=False)
    """Of a server that liftwatch has started. For any other, Prefect's own settings count."""


def configured_api() -> Api | None:
    """Prefect's `api.url`, from the places where Prefect looks and in its order."""
    url = _setting("api", "url") or _active_profile().get("PREFECT_API_URL")
    return Api(url) if url else None


def served_api(folder: Path) -> Api | None:
    """The API of this project's `serve`. The lock tells a live one from a killed one's note."""
    try:
        url, _, login = _note(folder).read_text(encoding="utf-8").partition("\n")
        with _serve_lock(folder).acquire(blocking=False):
            return None
    except Timeout:
        return Api(url, login or None)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None


def new_login() -> str:
    return f"liftwatch:{secrets.token_urlsafe(24)}"


def login_file(folder: Path) -> Path:
    return layout.private_folder(folder) / "login"


def project_login(folder: Path) -> str:
    """For the server of `serve`. It is kept, so that a browser stays logged in after a restart."""
    path = login_file(folder)
    kept = path.read_text(encoding="utf-8").strip() if path.exists() else None
    login = os.environ.get("PREFECT_SERVER_API_AUTH_STRING") or kept or new_login()
    _write_private(path, f"{login}\n")
    return login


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
def announced(folder: Path, api: Api) -> Iterator[None]:
    """Has the project's runs tracked at `api`."""
    _write_private(_note(folder), f"{api.url}\n{api.login or ''}")
    try:
        yield
    finally:
        _note(folder).unlink(missing_ok=True)


def _write_private(path: Path, text: str) -> None:
    """All at once, and at no moment readable by another user."""
    with NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as draft:
        draft.write(text)
    Path(draft.name).replace(path)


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
