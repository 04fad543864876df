"""What a released liftwatch stored opens whole. Its own `results.duckdb` says what that was."""

import tarfile
from pathlib import Path

import pytest
from endpoints import Webhook
from polars.testing import assert_frame_equal
from projects import Sandbox

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
KEPT_AS_THEY_WERE = [
    "from history where run <= 3",
    "select * exclude (standing) from alerts where run <= 3",
    "from runs where run <= 3",
    "from files",
    "from set_aside",
    *(f"from {view} where experiment = 'popup'" for view in ("looks", "arms", "trajectory")),
    "from health where experiment = 'popup' and rows > 0",
    "select * exclude (standing_alerts) from experiments where experiment = 'popup'",
]
COUNTED_ALIKE = [
    "select experiment, verdict, verdict_arm, units, what_if_of, concluded_at from experiments",
    "select experiment, look, as_of, enrolled from looks",
    "from arms",
    "from trajectory",
    "select * exclude (detail) from health where rows > 0",
]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def released(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path / "project", filter="data")
    return Sandbox(tmp_path / "project")


def read(project):
    return {
        query: project.sql(f"{query} order by all") for query in KEPT_AS_THEY_WERE + COUNTED_ALIKE
    }


def assert_whole(project, before):
    for query, now in read(project).items():
        assert len(before[query]), query
        assert_frame_equal(now.select(before[query].columns), before[query], rel_tol=1e-9)


def test_it_opens_whole_without_its_source_files_and_carries_on(released, monkeypatch):
    before = read(released)
    assert released.rows("select alert, status from deliveries") == [
        ("popup-1", "delivered"),
        ("checkout-1", "failed"),
    ]
    assert "checkout: Ship B" in released.command("status").stdout
    with Webhook() as team:
        monkeypatch.setenv("TEAM_WEBHOOK", team.url)
        assert released.run_ok().alerts == []
    assert team.ids == ["checkout-1"]
    assert released.rows("select id from alerts where standing") == [("checkout-1",)]
    assert_whole(released, before)

    assert not (released.folder / ".liftwatch/experiments").exists()
    (released.folder / "results.duckdb").unlink()
    assert released.rerun("checkout").ok
    assert_whole(released, before)

    released.write("data/seen/new.csv", "user,test,arm,at", [("n", "checkout", "A", "2026-03-12")])
    released.run_ok()
    assert released.rows("select units from experiments where experiment like 'checkout%'") == [
        (3001,),
        (3001,),
    ]
