"""An experiment depends on its own settings alone, and the store keeps its word."""

import random
import shutil
import stat
import tarfile
from pathlib import Path

import duckdb
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st
from projects import Sandbox

from liftwatch.storage import layout

SPENT = {"type": "revenue", "value": "amount", "where": {"kind": "paid"}}
TIP = {"type": "revenue", "value": "tip"}
SOURCE = {"path": "log", "unit": "user", "arm": "arm", "time": "at"}
OWN = {"source": "log", "arms": ["A", "B"], "look_every": 2, "metrics": {"spent": SPENT}}
OTHERS = [
    {"metrics": {"tip": TIP}},
    {"metrics": {"m": {"type": "mean", "value": "kind"}}, "where": {"tip": "1"}},
    {"metrics": {"m": SPENT | {"where": {"kind": "seen", "tip": "готов"}}}},
]
NUMBERS = st.sampled_from(["", "1", "0,5", "2.5", "1,234", "lots"])
ROWS = st.tuples(
    st.sampled_from(["u1", "u2", "u3", "é"]),
    st.sampled_from(["A", "B", ""]),
    st.sampled_from(["2026-03-01 10:00:00", "2026-03-02 10:00:00", "never"]),
    st.sampled_from(["seen", "paid"]),
    NUMBERS,
    NUMBERS,
)
PAID = ("u1", "A", "2026-03-01 10:00:00", "paid")


def counts(project):
    views = [f"from {view} where experiment = 'e'" for view in ("looks", "arms", "health")]
    return [project.rows(f"{q} order by all") for q in [*views, "select path, status from files"]]


def holding(folder, text):
    files = [layout.results_file(folder), *layout.private_folder(folder).rglob("*")]
    return [file.name for file in files if file.is_file() and text in file.read_bytes()]


@settings(
    max_examples=2,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(
    files=st.lists(st.lists(ROWS, min_size=3, max_size=8), min_size=2, max_size=2),
    others=st.lists(st.sampled_from(OTHERS), min_size=1, max_size=2),
)
@example(files=[[(*PAID, "1,234", "0,5")], [(*PAID[:3], "seen", "2.5", "lots")]], others=OTHERS)
def test_no_other_experiment_changes_the_counts(tmp_path_factory, files, others):
    alone, shared = (Sandbox(tmp_path_factory.mktemp("project")) for _ in range(2))
    for project, neighbours in ((alone, []), (shared, others)):
        experiments = {"e": OWN} | {f"x{i}": OWN | keys for i, keys in enumerate(neighbours)}
        project.configure(sources={"log": SOURCE}, experiments=experiments)
        for index, rows in enumerate(files):
            path = project.write(f"log/{index}.csv", "user,arm,at,kind,amount,tip", rows)
            path.write_bytes(path.read_text(encoding="utf-8").encode("cp1252"))
        project.run("e")
    assert counts(shared) == counts(alone)


def test_a_what_if_on_unreadable_values_leaves_its_original_alone(project):
    rows = [
        (f"u{i}", "AB"[i % 2], "2026-03-01", "paid", 1, "lots" if i < 8 else 2) for i in range(99)
    ]
    project.write("log/1.csv", "user,arm,at,kind,amount,tip", rows)
    project.configure(sources={"log": SOURCE}, experiments={"e": OWN}).run_ok()
    before = counts(project)
    assert project.rerun("e", set={"metrics.tip": TIP}, name="tips").ok
    assert project.run_ok().updated == {} and counts(project) == before
    assert project.final("tip", "e@tips") == {"A": (50, 46, 92), "B": (49, 45, 90)}
    assert project.health("tip", "e@tips")["unreadable_value"] == 8
    listed = project.rows("select path, line, detail[:10] from set_aside")
    assert listed == [("log/1.csv", line, 'tip "lots"') for line in range(2, 10)]


def test_a_file_that_a_metric_cannot_read_holds_the_decision(project):
    project.enrol({"A": (100, 1000), "B": (170, 1000)})
    cases = {
        "two_ways": ("amount", ["1,234"], ['"1,234"', "`decimal`"]),
        "words": ("amount", ["12 pieces"] * 11, ['"12 pieces"', "`decimal`"]),
        "twice": ("amount,Amount", ["1"], ["two columns"]),
        "cyrillic": ("amount,state", ["готов"], ['"готов"', "`encoding`"]),
    }
    sources = {"seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"}}
    metrics = {}
    for name, (columns, values, _) in cases.items():
        rows = [("1A0", "2026-03-09", *[5] * columns.count(","), value) for value in values]
        path = project.write(f"{name}/odd.csv", f"user,at,{columns}", rows)
        path.write_bytes(path.read_text(encoding="utf-8").encode("cp1251"))
        sources[name] = {"path": [name, "orders"], "unit": "user", "time": "at"}
        metrics[name] = {"type": "revenue", "source": name, "value": "amount", "guardrail": 0.9}
    metrics["cyrillic"]["where"] = {"state": ["", "готов"]}
    experiment = {"source": "seen", "arms": ["A", "B"], "metrics": metrics}
    project.configure(sources=sources, experiments={"e": experiment}).run_ok()
    assert project.rows("select verdict from experiments") == [("hold",)]
    doubts = project.rows("select metric, text from doubts where doubt = 'feed'")
    for name, (_, _, words) in cases.items():
        texts = [text for metric, text in doubts if metric == name]
        assert any(all(w in text for w in [f"{name}/odd.csv", *words]) for text in texts), texts


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    project = Sandbox(tmp_path_factory.mktemp("first")).shop(look_every=5)
    project.enrol({"A": (1, 10), "B": (2, 10)})
    project.run_ok()
    return project.folder


@pytest.fixture
def stored(first_run, tmp_path):
    return Sandbox(shutil.copytree(first_run, tmp_path / "project"))


@pytest.mark.drill
@pytest.mark.parametrize("added", [0, 1, 2])
def test_an_older_store_restored_alone_is_recounted(stored, added):
    store = layout.store_file(stored.folder)
    backup = store.read_bytes()
    lost = stored.seen(*((f"lost{i}", "A", "2026-03-11") for i in range(7)), name="lost")
    stored.run_ok()
    lost.unlink()
    store.write_bytes(backup)
    for index in range(added):
        stored.add(
            "seen", duckdb.sql(f"select 'n{index}' as user, 'B' as arm, '2026-03-12' as at").pl()
        )
    stored.run_ok()
    assert stored.final("bought") == {"A": (10, 1, 1), "B": (10 + added, 2, 2)}


def test_a_missing_or_damaged_store_stops_the_run_with_a_remedy(stored):
    store, results = layout.store_file(stored.folder), layout.results_file(stored.folder)
    whole, published = store.read_bytes(), results.read_bytes()
    flipped = whole[:12288] + bytes(byte ^ 1 for byte in whole[12288:14000]) * (len(whole) // 1700)
    for damaged in (b"", b"not a database" * 1000, whole[:20000], flipped, None):
        store.unlink() if damaged is None else store.write_bytes(damaged)
        result = stored.command("run")
        assert result.exit_code == 1, result.stderr
        assert "backup" in result.stderr and "afresh" in result.stderr, result.stderr
        assert results.read_bytes() == published
    assert not store.exists()


def test_a_question_mark_in_the_path(stored):
    project = Sandbox(stored.folder.rename(stored.folder.with_name("why? not")))
    project.seen(("new", "A", "2026-03-11"), name="2")
    project.withdraw("orders/1.csv")
    assert project.final("bought") == {"A": (11, 0, 0), "B": (10, 0, 0)}
    assert project.run_ok().updated == {}


@pytest.mark.drill
def test_withdrawn_rows_are_gone_and_the_folder_is_private(stored):
    private, store = layout.private_folder(stored.folder), layout.store_file(stored.folder)
    private.chmod(0o755)
    draw = random.Random(1).randbytes
    rows = [(f"ann@{draw(40).hex()}", "A", "2026-03-05") for _ in range(20_000)]
    stored.seen(*rows, ("x", "ann@arm", "2026-03-05"), ("x", "A", "ann@time"), name="emails")
    stored.shop(look_every=5000).run_ok()
    assert len(holding(stored.folder, b"ann@")) == 2
    size = store.stat().st_size
    stored.withdraw("seen/emails.csv")
    assert holding(stored.folder, b"ann@") == []
    assert store.stat().st_size < size - 1_000_000
    assert stored.final("bought") == {"A": (10, 1, 1), "B": (10, 2, 2)}
    assert stat.S_IMODE(private.stat().st_mode) == 0o700


@pytest.mark.drill
def test_a_row_with_too_many_fields_is_not_quoted_even_if_it_was_before(tmp_path):
    with tarfile.open(min((Path(__file__).parents[1] / "released").glob("*.xz"))) as archive:
        archive.extractall(tmp_path / "project", filter="data")
    project, card = Sandbox(tmp_path / "project"), "4111-1111-1111-1111"
    with duckdb.connect(layout.store_file(project.folder)) as con:
        quoted = f"not 4 fields: u,{card}"
        con.execute(
            f"""
            insert into set_aside
                values ('seen', 1, 9, 'unreadable', '{quoted}', 1, false, null, null);
            update runs set problems = ['1 of 1 rows are unreadable: {quoted}. Mend it.']
            """
        ).fetchall()
    assert holding(project.folder, card.encode())
    project.write("data/seen/new.csv", "user,test,arm,at", [("u", card, "x", "A", "2026-03-12")])
    assert "line 2: not 4 fields" in project.run().problems[0]
    assert holding(project.folder, card.encode()) == []
