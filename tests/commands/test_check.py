import json
import random
import tomllib

import jsonschema
import pytest
from click.testing import CliRunner

from liftwatch.cli import main
from liftwatch.demo.files import write_project_file

pytestmark = pytest.mark.drill


def contents(project):
    return {path: path.read_bytes() for path in project.folder.rglob("*") if path.is_file()}


def test_it_shows_what_a_run_would_read_and_changes_nothing(project):
    project.shop().enrol({"A": (1, 10), "B": (2, 10)})
    before = contents(project)
    assert project.command("check").exit_code == 0
    assert contents(project) == before

    project.run_ok()
    project.seen(("x", "A", "2026-03-12"), ("y", "B", "soon"), name="2")
    before = contents(project)
    result = project.command("check")
    assert result.exit_code == 0 and contents(project) == before
    assert result.stdout.splitlines()[2].split()[:5] == ["seen", "2", "1", "2", "21"]
    assert (
        "A 11, B 10" in result.stdout and "1 unreadable, the first at seen/2.csv:3" in result.stdout
    )


def test_every_kind_of_mistake_comes_at_once(project):
    project.enrol({"A": (1, 10), "Beta": (2, 10)})
    metrics = {
        "spent": {"type": "revenue", "source": "orders", "value": "amont"},
        "clicked": {"type": "conversion", "where": {"arm": "Betta"}},
        "lost": {"type": "conversion", "source": "ordrs"},
    }
    project.shop(arms=["A", "Bet"], look_evry=5, rule={"max_risk": 0.4}, metrics=metrics)
    result = project.command("check")
    assert result.exit_code == 2 and "has 6 mistakes" in result.stderr, result.stderr
    for remedy in ('"look_every"?', '"amount"?', '"Beta"?', '"orders"?', "no data at all"):
        assert remedy in result.stderr


def test_a_path_that_matches_nothing_and_a_file_that_would_be_refused(project):
    project.shop().seen(("u", "A", "01/02/2026"))
    result = project.command("check")
    assert result.exit_code == 2
    assert "sources.orders.path: this matches no data file" in result.stderr
    assert "time_format" in result.stderr


def test_it_objects_to_a_unit_finer_than_what_arms_were_assigned_on(project):
    arms = random.Random(1).choices("AB", k=50)
    harmless = {
        "layout": lambda i: f"{arms[i % 50]}{i % 5}",
        "synced": lambda i: f"2026-03-02 10:{i % 50:02}:00",
        "sent_at": lambda i: 1772323200 + i % 50,
        "price": lambda i: f"{i % 50}.99",
        "offer_price": lambda i: 100 + i % 50,
        "session": lambda i: f"s{i}",
        "bucket": lambda i: i % 50,
        "city": lambda i: f"c{i % 37}",
        "widget": lambda i: f"w{i % 50}" if arms[i % 50] == "B" else "",
    }

    def check(columns):
        rows = [
            (f"u{i}", arms[i % 50], "2026-03-01", *(value(i) for value in columns.values()))
            for i in range(500)
        ]
        project.write("seen/1.csv", ",".join(["user,arm,at", *columns]), rows)
        return project.command("check")

    project.shop().orders(("u1", "2026-03-02", 5))
    assert check(harmless).exit_code == 0
    result = check(harmless | {"company": lambda i: 46000 + i % 50})
    assert result.exit_code == 2 and 'unit = "company"' in result.stderr
    assert 'unit = "company"' in project.shop(segments=["company"]).command("check").stderr


def test_per_is_only_for_a_mean_of_values(project):
    project.shop(metrics={"m": {"type": "mean", "source": "orders", "per": "unit"}})
    assert "metrics.m.per: this is for a `mean` with a `value`" in project.command("check").stderr


def test_an_unset_variable_of_a_channel_is_named(project):
    project.configure(alerts={"team": {"webhook": "${LIFTWATCH_NEVER_SET}"}})
    assert '"team" needs LIFTWATCH_NEVER_SET' in project.command("check").stdout


def test_the_schema_takes_a_sound_file_and_no_unknown_key(tmp_path):
    schema = json.loads(CliRunner().invoke(main, ["schema"]).stdout)
    write_project_file(tmp_path)
    document = tomllib.loads((tmp_path / "liftwatch.toml").read_text(encoding="utf-8"))
    jsonschema.validate(document | {"defaults": {"stale_after": "2d", "arms": [1, 2]}}, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"defaults": {"look_evry": 1}}, schema)


def test_a_misspelled_table_gets_the_message_that_run_gives(project):
    (project.folder / "liftwatch.toml").write_text('[source.x]\npath = "data"\n')
    result = project.command("check")
    assert result.exit_code == 2 and 'Did you mean "sources"?' in result.stderr
    assert result.stderr == project.command("run").stderr
