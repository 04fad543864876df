"""A simulated shop with a known truth, and the faults and harmless mess that feeds have.

A fault favours the last arm where it can, at the expense of the control.
"""

import gzip
from datetime import datetime, timedelta

import numpy as np
import polars as pl

MONDAY = datetime(2026, 3, 2)
BOUGHT = {"type": "conversion", "source": "orders"}
SPENT = {"type": "revenue", "source": "orders", "value": "amount"}
at, user = pl.col("at"), pl.col("user")
in_control = pl.col("arm") == "A"


def days(number):
    return timedelta(days=float(number))


class Shop:
    """`seen` and `orders` are frames; an order also carries its unit's `arm` and `seen_at`."""

    def __init__(self, seed, units=4000, rate=0.1, lift=0, split=(1, 1), span=12, weekend=1):
        rng = self.rng = np.random.default_rng(seed)
        self.rate, self.span, self.arms = rate, span, list("ABCD"[: len(split)])
        self.first = MONDAY + days(rng.integers(7))
        self.end = self.first + days(span)
        hours = np.arange(24 * span)
        traffic = 1 + 0.8 * np.sin(2 * np.pi * (hours - 8) / 24)
        traffic *= np.where((hours // 24 + self.first.weekday()) % 7 >= 5, weekend, 1)
        offsets = np.sort(rng.choice(hours, units, p=traffic / traffic.sum()) + rng.random(units))
        self.seen = pl.DataFrame(
            {
                "user": [f"{id:08}" for id in rng.choice(10**7, units, replace=False)],
                "arm": rng.choice(self.arms, units, p=np.divide(split, sum(split))),
                "at": np.datetime64(self.first, "us") + (offsets * 3600).astype("m8[s]"),
            }
        )
        self.orders = self.buy(rate * np.where(self.seen["arm"] == self.arms[-1], 1 + lift, 1))
        self.settings = {"arms": self.arms, "split": list(split), "metrics": {"bought": BOUGHT}}
        self.sources, self.files = {}, {}

    def buy(self, chance, minutes=30):
        buyers = self.seen.filter(self.rng.random(len(self.seen)) < chance)
        delay = self.rng.exponential(60 * minutes, len(buyers)).astype("m8[s]").astype("m8[us]")
        amount = self.rng.lognormal(3, 0.6, len(buyers)).round(2)
        later = buyers.with_columns(seen_at=at, at=at + pl.Series(delay), amount=amount)
        return later.filter(at < self.end)

    def by_chance(self, share, frame=None):
        return pl.lit(
            pl.Series(self.rng.random(len(self.orders if frame is None else frame)) < share)
        )

    def after(self, share):
        return at >= self.first + days(share * self.span)

    def take(self, condition):
        """Removes these orders, and gives them."""
        self.orders, taken = self.orders.remove(condition), self.orders.filter(condition)
        return taken

    def change(self, condition, **columns):
        new = {k: pl.when(condition).then(v).otherwise(k) for k, v in columns.items()}
        self.orders = self.orders.with_columns(**new)

    def write(self, project):
        for name, content in {
            "seen/1.csv": self.seen,
            "orders/1.csv": self.orders,
            **self.files,
        }.items():
            path = project.folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else as_csv(content))
        sources = {
            name: {"path": name, "unit": "user", "time": "at"}
            for name in ("seen", "orders", *self.sources)
        }
        sources["seen"]["arm"] = "arm"
        return project.configure(
            sources=sources, experiments={"e": {"source": "seen"} | self.settings}
        )


def as_csv(frame):
    frame = frame.drop("seen_at", "arm") if "seen_at" in frame.columns else frame
    return frame.write_csv(datetime_format="%Y-%m-%d %H:%M:%S%.f").encode()


def orders_stop(shop):
    shop.take(shop.after(0.3))


def orders_have_a_gap(shop):
    shop.take(shop.after(0.3) & ~shop.after(0.7))


def exposures_stop(shop):
    shop.seen = shop.seen.remove(shop.after(0.6))


def one_arm_stops(shop):
    shop.take(in_control & shop.after(0.5))


def one_arm_has_a_gap(shop):
    shop.take(in_control & shop.after(0.2) & ~shop.after(0.7))


def one_arm_is_missing(shop):
    shop.take(in_control)


def half_uploaded_file(shop):
    shop.files["orders/2.csv.gz"] = gzip.compress(
        as_csv(shop.take(in_control & shop.by_chance(0.5)))
    )[:-20]


def renamed_column(shop):
    shop.settings["metrics"] = {"spent": SPENT}
    shop.files["orders/2.csv"] = shop.take(in_control & shop.by_chance(0.5)).rename(
        {"amount": "total"}
    )


def _few_to_a_file(shop, spoil):
    bad = shop.take(in_control & shop.by_chance(min(0.5, 1200 / len(shop.orders))))
    good = shop.take(pl.int_range(pl.len()) < len(bad) // 10 + 1)
    for index, start in enumerate(range(0, len(bad), 10)):
        lines = as_csv(bad[start : start + 10]).splitlines()[1:]
        shop.files[f"orders/bad{index}.csv"] = as_csv(good[index]) + b"".join(map(spoil, lines))


def unreadable_times(shop):
    _few_to_a_file(shop, lambda line: b"%s PST,%s\n" % tuple(line.rsplit(b",", 1)))


def extra_fields(shop):
    _few_to_a_file(shop, lambda line: line + b",gift\n")


def blank_amounts(shop):
    shop.settings["metrics"] = {"spent": SPENT}
    shop.change(in_control & shop.by_chance(0.5), amount=pl.lit(None))


def late_exposure_stamps(shop):
    late = in_control & shop.by_chance(0.5, shop.seen)
    shop.seen = shop.seen.with_columns(at=pl.when(late).then(at + timedelta(hours=3)).otherwise(at))


def orders_in_local_time(shop):
    shop.change(~in_control | shop.by_chance(0.5), at=at + timedelta(hours=6))
    shop.change(pl.lit(True), at=at - timedelta(hours=5))


def buyers_in_two_arms(shop):
    crossing = shop.orders.filter(in_control & shop.by_chance(0.25))
    shop.seen = pl.concat([shop.seen, crossing.select(user, pl.lit("B").alias("arm"), at)])


def whole_seconds(shop):
    shop.seen = shop.seen.with_columns(at + timedelta(milliseconds=400))
    shop.change(in_control & shop.by_chance(0.5), at=pl.col("seen_at"))


def stray_date(shop):
    shop.settings["metrics"] = {"bought": BOUGHT | {"window": "2d"}}
    shop.change(in_control, at=at + timedelta(hours=36))
    shop.take(shop.after(1))
    shop.files["orders/2.csv"] = (
        f"user,at,amount\nnobody,{shop.end + timedelta(hours=47)},9\n".encode()
    )


def changed_split(shop):
    late = shop.seen.select(shop.after(0.5)).to_series().to_numpy()
    shares = np.divide(shop.settings["split"], sum(shop.settings["split"]))
    tilt = (
        0.4 * shares.min() * np.where(late, -1, 1)[:, None] * np.r_[1, [0] * (len(shares) - 2), -1]
    )
    picks = (shop.rng.random(len(late))[:, None] > (shares + tilt).cumsum(1)[:, :-1]).sum(1)
    shop.seen = shop.seen.with_columns(arm=np.array(shop.arms)[picks])
    shop.orders = shop.buy(shop.rate * np.where(late, 1.7, 0.3))


def anonymous_ids(shop):
    anonymous = (
        pl.when(in_control)
        .then(shop.by_chance(0.4, shop.seen))
        .otherwise(shop.by_chance(0.2, shop.seen))
    )
    shop.seen = shop.seen.with_columns(
        user=pl.when(anonymous).then("guest-" + user).otherwise(user)
    )


def lost_zeros(shop):
    shop.change(in_control & shop.by_chance(0.5), user=user.str.strip_chars_start("0"))


def mixed_currencies(shop):
    shop.settings["metrics"] = {"spent": SPENT}
    amount = pl.col("amount")
    in_yen = pl.when(~in_control & shop.by_chance(0.5))
    shop.orders = shop.orders.with_columns(
        amount=in_yen.then(pl.format("¥{}", (150 * amount).cast(int))).otherwise(
            pl.format("${}", amount)
        )
    )


def more_rows_of_a_mean(shop):
    shop.settings["metrics"] = {"basket": SPENT | {"type": "mean"}}
    again = shop.orders.filter(~in_control & shop.by_chance(0.5))
    shop.orders = pl.concat([shop.orders, again.with_columns(at + timedelta(minutes=1))])


FAULTS = {
    orders_stop: "feed",
    orders_have_a_gap: "feed",
    exposures_stop: "feed",
    one_arm_stops: "feed",
    one_arm_has_a_gap: "feed",
    one_arm_is_missing: "feed",
    half_uploaded_file: "feed",
    renamed_column: "feed",
    unreadable_times: "lopsided",
    extra_fields: "lopsided",
    blank_amounts: "lopsided",
    late_exposure_stamps: "lopsided",
    orders_in_local_time: "lopsided",
    changed_split: "split",
    anonymous_ids: "unmatched",
    lost_zeros: "unmatched",
    mixed_currencies: "impossible",
    more_rows_of_a_mean: "ambiguous",
    buyers_in_two_arms: None,
    whole_seconds: None,
    stray_date: None,
}
"""Each with the doubt that it should raise; None where counting makes it harmless."""


def harmless_mess(shop):
    """All of it at once. Quiet weekends are the shop's `weekend`."""
    rng, metrics = shop.rng, dict(shop.settings["metrics"])
    refunds = shop.orders.filter(shop.by_chance(0.02)).with_columns(at + days(2))
    earlier = shop.buy(0.2).with_columns(at - days(rng.uniform(1, 30)))
    strangers = shop.buy(rng.uniform(0, 3) * shop.rate).with_columns(user="9" + user)
    shop.orders = pl.concat([shop.orders, earlier, strangers])
    shop.take(at >= shop.end - days(rng.uniform(0, 2)))
    twice = shop.seen.filter(shop.by_chance(0.005, shop.seen))
    kinds = [shop.buy(0.1).with_columns(kind=kind) for kind in range(10)]
    shop.seen = pl.concat(
        [shop.seen, twice.with_columns(at + timedelta(minutes=5), arm=pl.lit("A"))]
    )
    shop.sources = ("refunds", "actions")
    shop.files |= {
        "refunds/1.csv": refunds.remove(shop.after(1)),
        "actions/1.csv": pl.concat(kinds),
    }
    metrics["refunded"] = {"type": "conversion", "source": "refunds", "better": "lower"}
    for kind in range(10):
        metrics[f"other_{kind}"] = (SPENT if kind % 2 else BOUGHT) | {
            "source": "actions",
            "where": {"kind": kind},
        }
    shop.settings["metrics"] = metrics
