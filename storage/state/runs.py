"""The record that is only ever added to: runs, what each knew, and the alerts raised."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

from liftwatch.analysis.decision.alerts import Draft, Standing
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.storage.database import Connection, Row, insert, rows, run, scalar
from liftwatch.storage.settings.tables import Channel

ALERT_COLUMNS = "id, experiment, kind, arm, look, raised_at, message, evidence"


def next_run(con: Connection) -> int:
    return int(scalar(con, "select coalesce(max(run), 0) + 1 from store.runs"))


def begin_run(
    con: Connection, run_id: int, command: str, now: datetime, files: int, rows_read: int
) -> None:
    record = {"run": run_id, "command": command, "started_at": now, "files": files}
    insert(con, "store.runs", [record | {"rows": rows_read, "problems": []}])


def end_run(
    con: Connection, run_id: int, updated: Sequence[str], problems: Sequence[str], now: datetime
) -> None:
    run(
        con,
        "update store.runs set experiments = ?, problems = ?, finished_at = ? where run = ?",
        [list(updated), list(problems), now, run_id],
    )


def with_other_counts(con: Connection, names: Collection[str]) -> set[str]:
    """Of these experiments, those whose history ends with other counts under the same settings."""
    query = """
        select experiment
        from (
            select experiment, fingerprint, metric, arm, units, naive_diff from store.history
            where experiment in $names qualify run = max(run) over (partition by experiment)
        ) as before
        join store.summaries using (experiment, fingerprint)
        join (from store.trajectory where not closed) as now using (experiment, metric, arm)
        where before.units <> now.units or before.naive_diff is distinct from now.naive_diff
    """
    return {name for (name,) in run(con, query, {"names": [*names]})} if names else set()


def add_history(con: Connection, run_id: int, names: Sequence[str]) -> None:
    """Their open looks. The history keeps the columns that the migrations have given it."""
    if names:
        run(
            con,
            f"""
            insert into store.history
            select {", ".join(con.sql("from store.history").columns)}
            from (
                select * replace ({run_id} as run), rowid as position
                from store.trajectory where not closed and experiment in $names
            )
            join (
                select experiment, verdict, verdict_arm, reason, srm_p from store.looks
                where not closed
            ) using (experiment)
            join (select experiment, fingerprint from store.summaries) using (experiment)
            order by position
            """,
            {"names": [*names]},
        )


def standing_alerts(con: Connection) -> dict[str, list[Standing]]:
    found: dict[str, list[Standing]] = {}
    for row in rows(con, "from store.alerts semi join store.standing using (id) order by sequence"):
        alert = Standing(row["id"], row["kind"], row["arm"], json.loads(row["evidence"]))
        found.setdefault(row["experiment"], []).append(alert)
    return found


def end_alerts(con: Connection, ids: Sequence[str]) -> None:
    if ids:
        run(con, "delete from store.standing where id in ?", [list(ids)])


def raise_alert(
    con: Connection,
    run_id: int,
    look: OpenLook,
    draft: Draft,
    audiences: Mapping[str, Channel],
    now: datetime,
) -> None:
    """Stores the alert, and queues it for each channel that wants it or got one that it ends."""
    name = look.experiment
    sequence = scalar(con, "select count(*) + 1 from store.alerts where experiment = ?", [name])
    alert = {
        "id": f"{name}-{sequence}",
        "experiment": name,
        "sequence": sequence,
        "kind": draft.kind,
        "arm": draft.arm,
        "look": look.look,
        "raised_at": now,
        "message": draft.message,
        "evidence": json.dumps(draft.evidence),
        "run": run_id,
    }
    insert(con, "store.alerts", [alert])
    end_alerts(con, draft.ends)
    if draft.stands:
        insert(con, "store.standing", [{"id": alert["id"]}])
    position = scalar(con, "select count(*) from store.alerts")
    told = run(
        con, "select channel from store.deliveries where alert in ?::varchar[]", [draft.ends]
    )
    queued = [
        {"alert": alert["id"], "channel": channel_name, "position": position}
        for channel_name, channel in audiences.items()
        if (channel_name,) in told
        or (name in (channel.experiments or [name]) and _wants(channel, draft.kind))
    ]
    insert(con, "store.deliveries", queued)


def _wants(channel: Channel, kind: str) -> bool:
    return channel.kinds is None or kind in channel.kinds


def alert_body(alert: Row) -> Row:
    """A row of `alerts` as other programs get it: plain JSON, with `evidence` as an object."""
    raised_at = f"{alert['raised_at'].isoformat()}Z"
    return alert | {"raised_at": raised_at, "evidence": json.loads(alert["evidence"])}


def alerts_of_run(con: Connection, run_id: int) -> list[Row]:
    return rows(
        con, f"select {ALERT_COLUMNS} from store.alerts where run = ? order by rowid", [run_id]
    )
