"""Says in a sentence how an update changed an experiment's looks."""

from liftwatch.storage.database import Connection, rows, run

_COMPARED = """
    select look, closed, units, verdict, metric, arm, n, total, prob_best, regret,
        conjugate_prob_best, as_of
    from looks join enrolment using (look) join arms using (look)
"""


def remember(con: Connection, first_look: int) -> None:
    run(con, f"create temp table remembered as {_COMPARED} where look >= {first_look}")


def describe(con: Connection) -> str:
    [change] = rows(
        con,
        f"""
        with present as ({_COMPARED} where look >= (select coalesce(min(look), 1) from remembered))
        select now.look - 1 as looks, now.units, now.verdict,
            before.look - 1 as looks_before, before.verdict as verdict_before, restated, moved
        from (from present where not closed limit 1) as now
        left join (from remembered where not closed limit 1) as before on true, (
            select count(distinct look) filter (closed) as restated, count(*) > 0 as moved
            from (from remembered except from present)
        )
        """,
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
