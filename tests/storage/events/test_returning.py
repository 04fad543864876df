import pytest
from stores import HEADER, lines

from liftwatch.analysis.errors import UsageError


def test_a_unit_that_returns_without_a_time_needs_rows(store):
    store.configure(time=None).write("part-2", HEADER + lines(1, 1, 2, amount=3))
    store.write("part-10", HEADER + lines(2, amount=10)).write("part-11", HEADER + lines(3))
    problem = store.problem()
    assert (
        problem.startswith('data/part-10: unit "u2" is also in data/part-2') and "`rows`" in problem
    )
    assert store.users() == [1, 1, 2, 3]
    assert store.configure(time=None, rows="snapshots").load().users() == [1, 1, 2, 2, 3]
    with pytest.raises(UsageError, match="`rows`"):
        store.configure(time=None).ingest()


def test_an_exposure_that_returns_with_other_values_needs_rows(store):
    head = "user,arm,at,amount,page\n"
    store.write("0", head + "".join(f"u{i},A,2026-03-01,{i % 2 * 3},home\n" for i in range(9)))
    returns = {
        "identical": (head + "u1,A,2026-03-01,3.00,home\n", "loaded"),
        "identical in what both have": (HEADER + "u3,A,2026-03-01,3\n", "loaded"),
        "no values": (head + "u2,A,2026-03-01,0,cart\n", "loaded"),
        "another time": (head + "u1,A,2026-03-02,10,home\n", "loaded"),
        "another arm": (head + "u1,B,2026-03-01,10,home\n", "loaded"),
        "new value": (head + "u4,A,2026-03-01,10,home\n", "refused"),
        "same value": (head + "u5,A,2026-03-01,3,cart\n", "refused"),
    }
    for name, (text, _) in returns.items():
        store.write(name, text)
    assert all("`rows`" in problem for problem in store.ingest().problems)
    assert dict(store.files()[1:]) == {name: status for name, (_, status) in returns.items()}


def test_a_replaced_export_does_not_return_to_itself(store):
    store.configure(time=None, on_rewrite="replace").write("other", HEADER + lines(9))
    store.write("a", HEADER + lines(1, amount=3)).load().write("a", HEADER + lines(1, amount=10))
    assert store.load().numbers() == [10, 1]
