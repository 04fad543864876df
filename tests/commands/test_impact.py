import json

import pytest


def test_a_shipped_winner_is_recorded_and_added_up(project):
    project.shop(owner="payments").enrol({"A": (200, 2000), "B": (300, 2000)})
    project.run_ok()
    [(diff, lift)] = project.rows(
        "select shrunk_diff, shrunk_lift from latest where metric = 'bought'"
    )
    status = " ".join(project.command("status").stdout.split())
    monthly = float(status.partition("Worth +")[2].split()[0].replace(",", ""))
    assert monthly == pytest.approx(diff * 30 * 400, rel=0.15)
    assert "owner: payments" in status and ") better spent +" in status

    assert "no arm" in project.command("conclude", "e", "--shipped", "C").stderr
    project.command("conclude", "e", "--shipped", "B", "--note", "live")
    query = "select shipped, note, owner, verdict, shrunk_lift from decisions"
    assert project.rows(query) == [("B", "live", "payments", "ship", lift)]
    bought, _ = json.loads(project.command("impact", "--json").stdout)
    assert (bought["shrunk_lift"][0], bought["naive_lift"][0]) == pytest.approx((lift, 0.5))
    assert "No treatment" in project.command("impact", "--since", "2999-01-01").stdout

    project.conclude("e", shipped="A")
    assert project.rows("select shipped, note from decisions") == [("A", "live")]
    assert project.command("impact", "--json").stdout.strip() == "[]"
    project.conclude("e", undo=True)
    assert project.rows("from decisions") == []
