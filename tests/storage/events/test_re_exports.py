import random
from datetime import datetime, timedelta

import pytest

from liftwatch.analysis.errors import UsageError

START = datetime(2026, 3, 1)
TIMED = [(f"u{i % 70}", START + timedelta(hours=i, seconds=7), 10) for i in range(200)]
DATED = [(user, at.date(), amount) for user, at, amount in TIMED]


def export(store, name, rows, note=""):
    lines = "".join(f"{user},{at},{amount},{note},\n" for user, at, amount in rows)
    store.write(name, "user,at,amount,note,arm\n" + lines)


def corrected(rows, every):
    return [(user, at, amount + (i % every == 0)) for i, (user, at, amount) in enumerate(rows)]


@pytest.mark.parametrize("orders", [TIMED, DATED], ids=["timed", "dated"])
def test_earlier_events_with_other_contents_are_refused(store, orders):
    export(store, "first", orders[:120], "monday")
    store.load()
    export(store, "stamped anew", orders[:120], "tuesday")
    export(store, "overlaps a little", orders[100:], "tuesday")
    export(store, "a few corrected", corrected(orders[:120], every=50), "monday")
    problems = store.ingest().problems
    assert len(problems) == 3 and all("`id`" in text and "`rows`" in text for text in problems)


def test_identical_overlaps_and_further_items_of_an_order_are_no_re_export(store):
    export(store, "1", TIMED[:120])
    export(store, "2", TIMED[60:] + corrected(TIMED[60:], every=1))
    export(store, "3", corrected(TIMED[:3], every=1))
    assert len(store.load().users()) == 403


@pytest.mark.parametrize(("files", "orders"), [(2, 300), (24, 40), (40, 2)])
def test_regulars_in_files_by_shop_or_hour_are_no_re_export(store, files, orders):
    draw = random.Random(files).randrange
    for file in range(files):
        rows = [(f"u{draw(60)}", f"2026-03-0{1 + draw(2)}", draw(50)) for _ in range(orders)]
        export(store, str(file), rows, note=file)
    assert len(store.load().users()) == files * orders


def test_an_upgrade_that_would_refuse_a_loaded_file_says_what_to_set(store):
    export(store, "1", TIMED, "monday")
    export(store, "2", TIMED, "tuesday")
    store.configure(rows="events").load()
    store.sql("""update sources set rules = json_merge_patch(rules, '{"method": null}')""")
    with pytest.raises(UsageError, match=r"this version of liftwatch refuses data/2.*`id`.*`rows`"):
        store.configure().ingest()
    assert len(store.configure(rows="snapshots").load().users()) == 400
