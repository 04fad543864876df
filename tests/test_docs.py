"""The commands, queries and examples of the docs, run in the demo project."""

import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from liftwatch import Project
from liftwatch.cli import main
from liftwatch.demo.files import batches, write_project_file
from liftwatch.storage.settings.project_file import load_settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    write_project_file(folder)
    for batch in batches():
        batch.write(folder)
    assert Project(folder).run().ok
    return folder


def run_command(line):
    program, *arguments = shlex.split(line, comments=True)
    arguments = arguments[: arguments.index(">")] if ">" in arguments else arguments
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert (program, result.exit_code) == ("liftwatch", 0), f"{line}\n{result.output}"


@pytest.mark.drill
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_work(page, demo, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "demo"))
    names = {}
    for language, code in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language == "console":
            for line in re.findall(r"^\$ (.*)", code.replace("\\\n", ""), re.MULTILINE):
                run_command(line)
        elif language == "sql":
            assert Project().sql(code).width > 0
        elif language == "python":
            exec(code, names)
        elif language == "toml" and {"sources", "experiments"} <= set(tomllib.loads(code)):
            (tmp_path / "liftwatch.toml").write_text(code, encoding="utf-8")
            assert load_settings(tmp_path).experiments


def anchors(page):
    headings = re.findall(
        r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.MULTILINE
    )
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (path or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
