"""What a good analyst would write in liftwatch's place: DuckDB, then a normal approximation.

    python benchmarks/script.py PROJECT METRICS [load]

It starts over every time, checks nothing and stores nothing. To be quick it even uses hindsight:
all that a unit ever spends counts from its first order on. With `load` it only reads.
"""

import sys

import duckdb

folder, metrics, *only_load = sys.argv[1:]
con = duckdb.connect()
for table in ("assignments", "orders"):
    con.execute(f"create table {table} as from read_csv(?)", [f"{folder}/{table}/*.csv"]).fetchall()
if only_load:
    sys.exit()

import numpy as np  # noqa: E402
from scipy.special import ndtr  # noqa: E402

VALUES = [
    "1",
    "spent",
    "orders",
    "least(spent, 100)",
    "(paid_at <= enrolled + interval 1 day)::int",
]
PRIOR_VARIANCE = 0.1**2

values = VALUES[: int(metrics)]
experiment = "test" if "test" in con.table("assignments").columns else "0"
of_a_buyer = [f"sum({value}) as x{i}, sum({value} ^ 2) as xx{i}" for i, value in enumerate(values)]
columns = ["n", *(f"{power}{i}" for i in range(len(values)) for power in ("x", "xx"))]
con.execute(
    f"""
    create table units as
    select {experiment} as experiment, user_id, min(variant) = 'new' as is_new,
        min(seen_at) as enrolled
    from assignments group by all
    """
).fetchall()
gains = con.sql(
    f"""
    with joining as (
        select experiment, look, is_new, count(*) as n, max(enrolled) as last from (
            select experiment, is_new, enrolled, (row_number() over in_order - 1) // 1000 as look
            from units window in_order as (partition by experiment order by enrolled, user_id)
        ) group by all
    ),
    looks as (select experiment, look, max(last) as as_of from joining group by all),
    buyers as (
        select experiment, is_new, enrolled, min(paid_at) as paid_at, sum(amount) as spent,
            count(*) as orders
        from units join orders using (user_id) where paid_at >= enrolled
        group by experiment, user_id, is_new, enrolled
    ),
    buying as (
        select looks.experiment, look, is_new, {", ".join(of_a_buyer)}
        from buyers asof join looks on buyers.experiment = looks.experiment and paid_at <= as_of
        group by all
    )
    select experiment, look, is_new::integer as arm,
        {", ".join(f"coalesce({name}, 0)::double as {name}" for name in columns)}
    from joining left join buying using (experiment, look, is_new)
    """
).fetchnumpy()

# Shaped (columns, arms, experiments, looks).
sums = np.zeros((len(columns), 2, gains["experiment"].max() + 1, gains["look"].max() + 1))
sums[:, gains["arm"], gains["experiment"], gains["look"]] = [gains[name] for name in columns]
sums = sums.cumsum(-1)
with np.errstate(all="ignore"):
    mean, square = sums[1::2] / sums[0], sums[2::2] / sums[0]
    lift = mean[:, 1] / mean[:, 0] - 1
    variance = ((square / mean**2 - 1) / sums[0]).sum(1)
    shrunk_variance = 1 / (1 / variance + 1 / PRIOR_VARIANCE)
    print(ndtr(lift / variance * np.sqrt(shrunk_variance))[:, 0, -1])
