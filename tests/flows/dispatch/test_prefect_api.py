import subprocess
import sys
from pathlib import Path

import pytest

from liftwatch.analysis.errors import LiftwatchError
from liftwatch.flows.dispatch.prefect_api import (
    Api,
    announced,
    configured_api,
    login_file,
    project_login,
    served_api,
    sole_server,
)

PROFILES = """
active = "{}"
[profiles.quiet]
PREFECT_LOGGING_LEVEL = "ERROR"
[profiles.team]
PREFECT_API_URL = "http://profile.invalid/api"
"""
FILES = {
    ".env": 'export PREFECT_API_URL="http://dotenv.invalid/api"  # ours',
    "prefect.toml": 'api.url = "http://prefect-toml.invalid/api"',
    "pyproject.toml": '[tool.prefect.api]\nurl = "http://pyproject.invalid/api"',
    "prefect-home/profiles.toml": PROFILES.format("team"),
}
# Takes away one source after another, and prints what each side then finds.
BOTH = """
import os, sys
from liftwatch.flows.dispatch.prefect_api import configured_api
import liftwatch.flows.orchestration
from prefect.settings import Settings

def show():
    print(getattr(configured_api(), "url", None), Settings().api.url)

show()
del os.environ["PREFECT_API_URL"]
for file in sys.argv[1:]:
    show()
    os.remove(file)
show()
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.drill
def test_the_api_is_the_one_that_prefect_finds(monkeypatch):
    write(FILES)
    monkeypatch.setenv("PREFECT_API_URL", "http://environment.invalid/api")
    printed = subprocess.check_output([sys.executable, "-c", BOTH, *FILES], text=True)
    ours, prefects = zip(*map(str.split, printed.splitlines()), strict=True)
    assert ours == prefects
    assert len(set(ours)) == 6


def test_only_the_active_profile_counts(monkeypatch):
    write({"prefect-home/profiles.toml": PROFILES.format("quiet")})
    assert configured_api() is None
    monkeypatch.setenv("PREFECT_PROFILE", "team")
    assert configured_api() == Api("http://profile.invalid/api")


def test_other_tools_broken_files_stop_no_run():
    write({"pyproject.toml": "[[[", "prefect.toml": "api = 3"})
    Path(".env").write_bytes("NAME=Zoë".encode("utf-16"))
    assert configured_api() is None


@pytest.mark.drill
@pytest.mark.parametrize("login", [None, "me:s3cr3t"])
def test_a_note_counts_only_while_its_serve_lives(tmp_path, login):
    api = Api("http://served.invalid/api", login)
    (tmp_path / ".liftwatch").mkdir()
    with announced(tmp_path, api):
        assert served_api(tmp_path) is None
    with sole_server(tmp_path), announced(tmp_path, api):
        assert served_api(tmp_path) == api
        with pytest.raises(LiftwatchError, match="already serving"), sole_server(tmp_path):
            pass
    assert served_api(tmp_path) is None


def test_each_project_keeps_a_login_that_only_its_owner_can_read(tmp_path, monkeypatch):
    for name in "ab":
        (tmp_path / name / ".liftwatch").mkdir(parents=True)
    ours = tmp_path / "a"
    login = project_login(ours)
    assert project_login(ours) == login != project_login(tmp_path / "b")
    with announced(ours, Api("http://served.invalid/api", login)):
        modes = [file.stat().st_mode & 0o777 for file in (ours / ".liftwatch").iterdir()]
    assert modes == [0o600, 0o600]
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "me:chosen")
    assert project_login(ours) == login_file(ours).read_text().strip() == "me:chosen"
