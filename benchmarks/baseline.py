"""What a capable analyst would write: DuckDB cuts the looks, and gbstats judges each one.

Runs in the peers' environment, as `baseline.py PROJECT [load]`, and starts over every time.
"""

import sys

import duckdb

folder = sys.argv[1]
con = duckdb.connect()
for table in ("assignments", "orders"):
    con.execute(f"create table {table} as from read_csv(?)", [f"{folder}/{table}/*.csv"]).fetchall()
if sys.argv[2:] == ["load"]:
    sys.exit()

from gbstats.bayesian.tests import EffectBayesianABTest  # noqa: E402
from gbstats.models.statistics import ProportionStatistic, SampleMeanStatistic  # noqa: E402

looks = con.execute(
    """
    create table units as
    select *, (row_number() over (order by enrolled, hash(user_id)) - 1) // 1000 + 1 as look
    from (
        select user_id, min(seen_at) as enrolled, arg_min(variant, seen_at) as variant
        from assignments group by user_id
    );
    create table cuts as select look, max(enrolled) as as_of from units group by look;

    with spending as (
        select user_id, variant, greatest(units.look, cuts.look) as look, sum(amount) as amount
        from orders join units using (user_id) asof join cuts on paid_at <= as_of
        where paid_at >= enrolled group by all
    ),
    running as (
        select *, sum(amount) over (partition by user_id order by look) as spent,
            row_number() over (partition by user_id order by look) = 1 as first
        from spending
    ),
    steps as (
        select look, variant, count(*) as n, 0 as buyers, 0 as total, 0 as squares
        from units group by all
        union all
        select look, variant, 0, count_if(first), sum(amount), sum(spent ^ 2 - (spent - amount) ^ 2)
        from running group by all
    )
    select sum(sum(n)) over so_far, sum(sum(buyers)) over so_far,
        sum(sum(total)) over so_far, sum(sum(squares)) over so_far
    from steps group by look, variant
    window so_far as (partition by variant order by look)
    order by look, variant desc
    """
).fetchall()

for arms in zip(looks[::2], looks[1::2], strict=True):
    conversion = [ProportionStatistic(n=n, sum=buyers) for n, buyers, _, _ in arms]
    revenue = [SampleMeanStatistic(n=n, sum=total, sum_squares=sq) for n, _, total, sq in arms]
    results = [EffectBayesianABTest(*pair).compute_result() for pair in (conversion, revenue)]
print([result.expected for result in results])
