"""The layers are mapped into the package by hand, and setuptools drops an unlisted one silently."""

import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ("analysis", "storage", "flows")


def test_the_wheel_holds_every_source_file_and_nothing_beside_the_package(tmp_path):
    junk = shutil.ignore_patterns("__pycache__")
    for folder in ("liftwatch", *LAYERS):
        shutil.copytree(ROOT / folder, tmp_path / folder, symlinks=True, ignore=junk)
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, tmp_path)
    expected = {
        Path("liftwatch" * (folder in LAYERS), path.relative_to(tmp_path)).as_posix()
        for folder in ("liftwatch", *LAYERS)
        for path in (tmp_path / folder).rglob("*")
        if path.is_file()
    }

    build = "from setuptools.build_meta import build_wheel; build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    [wheel] = (tmp_path / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected
