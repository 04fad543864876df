"""Sets up .venv, then runs a command in it. Needs only Python 3.11 or later.

python3 dev.py demo      any liftwatch command, here `liftwatch demo`
python3 dev.py test      the tests; further arguments go to pytest
python3 dev.py lint      ruff, mypy and the import rules
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
WORKERS = (
    "--numprocesses=2",
    "--dist=loadfile",
    "--no-loadscope-reorder",  # tests/conftest.py orders the files
    "--max-worker-restart=0",  # a new worker would run the test that timed out again
)


def call(program, *arguments, cwd=None):
    if code := subprocess.call([BIN / program, *arguments], cwd=cwd):
        sys.exit(code)


def install(extras):
    """Once per set of extras, and again whenever pyproject.toml has changed."""
    wanted, done = (ROOT / "pyproject.toml").read_bytes(), VENV / f"installed{extras}"
    if done.exists() and done.read_bytes() == wanted:
        return
    print("Installing liftwatch into .venv; the first time takes a minute or two.", file=sys.stderr)
    if not BIN.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    call("python", "-m", "pip", "install", "--quiet", "--editable", f".{extras}", cwd=ROOT)
    done.write_bytes(wanted)


def main(command="--help", *arguments):
    if command == "test":
        install("[test]")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # the tests start Python many times
        call("pytest", *WORKERS, *arguments, cwd=ROOT)
    elif command == "lint":
        install("[test,lint]")
        call("ruff", "check", cwd=ROOT)
        call("ruff", "format", "--check", cwd=ROOT)
        call("mypy", cwd=ROOT)
        call("lint-imports", cwd=ROOT)
    else:
        install("")
        call("liftwatch", command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
