"""Says in a sentence how an update changed an experiment's looks."""

from liftwatch.storage.database import Connection, rows, run

_LOOKS = """
    select look, closed, as_of, units, verdict, fingerprint,
        list((metric, arm, n, converters, total, m2) order by metric, arm) as totals
    from looks join enrolment using (look) join totals using (look), summary
    where look >= $first group by all
"""


def remember(con: Connection, first_look: int) -> None:
    run(con, f"create temp table remembered as {_LOOKS}", {"first": first_look})


def describe(con: Connection, first_look: int) -> str:
    [change] = rows(
        con,
        f"""
        with present as ({_LOOKS})
        select now.look - 1 as looks, now.units, now.verdict,
            before.look - 1 as looks_before, before.verdict as verdict_before, restated, moved
        from (from present where not closed) as now
        left join (from remembered where not closed) as before on true, (
            select count(*) filter (closed) as restated, count(*) > 0 as moved
            from (from remembered except from present)
        )
        """,
        {"first": first_look},
    )
    added = change["looks"] - (change["looks_before"] or 0)
    parts = [f"{change['units']:,} units"]
    if added > 0:
        parts.append(f"{added:,} new look{'s' * (added > 1)}")
    if change["restated"]:
        parts.append(f"{change['restated']:,} restated")
    if change["verdict_before"] and not change["moved"]:
        parts.append("nothing changed")
    verdicts = dict.fromkeys(filter(None, (change["verdict_before"], change["verdict"])))
    return f"{' → '.join(verdicts)} ({', '.join(parts)})"
