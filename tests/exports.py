"""One made-up experiment, exported as different tools and teams would. Each gives {file: rows}."""

import csv
import json
import random
from datetime import datetime, timedelta
from typing import NamedTuple


class Person(NamedTuple):
    n: int
    visitor: str
    user: str
    arm: str
    seen: datetime
    browser: str
    spent: float
    logs_in: bool

    @property
    def paid(self):
        return self.seen + timedelta(minutes=20)


def _people():
    rng = random.Random(7)
    for n in range(600):
        spent = round(rng.uniform(5, 90), 2) if rng.random() < 0.2 else 0
        yield Person(
            n,
            f"{rng.getrandbits(48):012x}",
            f"u{n + 100}",
            rng.choice(["control", "treatment"]),
            datetime(2026, 3, 10) + timedelta(seconds=1500 * n + rng.randrange(999)),
            rng.choice(["Chrome", "Chrome", "Chrome", "Safari", "Firefox"]),
            spent,
            bool(spent) or rng.random() < 0.3,
        )


PEOPLE = list(_people())
BUYERS = [person for person in PEOPLE if person.spent]
TRUTH = [
    (sum(p.arm == arm for p in PEOPLE), sum(p.arm == arm for p in BUYERS))
    for arm in ("control", "treatment")
]
"""The units and the buyers of each arm."""


def save(folder, files):
    for name, rows in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="", encoding="utf-8") as out:
            if path.suffix == ".jsonl":
                out.writelines(json.dumps(row, default=str) + "\n" for row in rows)
                continue
            header = dict.fromkeys(key for row in rows for key in row)
            writer = csv.DictWriter(out, header, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


def exposures(**more):
    return [
        {"user_id": p.user, "variant": p.arm, "ts": p.seen} | {k: v(p) for k, v in more.items()}
        for p in PEOPLE
    ]


def orders(**more):
    return [
        {"order_id": 7000 + p.n, "user_id": p.user, "ts": p.paid, "amount": p.spent}
        | {k: v(p) for k, v in more.items()}
        for p in BUYERS
    ]


def shop(**more):
    return {"seen.csv": exposures(**more), "orders.csv": orders()}


def segment():
    """A table for each event; the server's orders know only the user."""
    viewed = [
        {
            "id": f"ajs-{p.visitor[::-1]}",
            "anonymous_id": p.visitor,
            "user_id": p.user if p.n % 7 == 0 else "",
            "received_at": p.seen + timedelta(seconds=2),
            "timestamp": p.seen,
            "event": "experiment_viewed",
            "experiment_name": "Checkout",
            "variation_id": int(p.arm != "control"),
            "variation_name": p.arm,
            "context_ip": f"10.0.{p.n // 250}.{p.n % 250}",
        }
        for p in PEOPLE
    ]
    identifies = [
        {
            "anonymous_id": p.visitor,
            "user_id": p.user,
            "timestamp": p.paid,
            "email": f"{p.user}@x.io",
        }
        for p in PEOPLE
        if p.logs_in
    ]
    return {
        "experiment_viewed.csv": viewed,
        "identifies.csv": identifies,
        "order_completed.csv": orders(tax=lambda p: round(p.spent / 5, 2)),
    }


def _events():
    for p in PEOPLE:
        yield p, "view", p.seen - timedelta(seconds=5)
        yield p, "exposure", p.seen
        if p.logs_in:
            yield p, "login", p.paid - timedelta(seconds=60)
        if p.spent:
            yield p, "buy", p.paid


def segment_log():
    """One log, which is its own source of links."""
    kinds = {"exposure": "Experiment Viewed", "buy": "Order Completed"}
    rows = [
        {
            "messageId": f"m-{i}",
            "type": {"view": "page", "login": "identify"}.get(kind, "track"),
            "event": kinds.get(kind),
            "anonymousId": None if kind == "buy" else p.visitor,
            "userId": p.user if kind in ("login", "buy") else None,
            "timestamp": at,
            "properties": {
                "exposure": {"experiment_name": "pay", "variation_name": p.arm},
                "buy": {"order_id": f"o{p.n}", "revenue": p.spent},
            }.get(kind, {}),
        }
        for i, (p, kind, at) in enumerate(_events())
    ]
    return {"tracks.jsonl": rows}


def snowplow():
    kinds = {"view": "page_view", "exposure": "experiment_viewed", "buy": "transaction"}
    rows = [
        {
            "app_id": "shop",
            "etl_tstamp": at + timedelta(hours=3),
            "collector_tstamp": at + timedelta(seconds=1),
            "event_id": f"e{i:08x}",
            "user_id": p.user if kind in ("login", "buy") else "",
            "user_ipaddress": f"192.0.2.{p.n % 250}",
            "domain_userid": p.visitor,
            "domain_sessionid": f"s{p.visitor}{kind == 'buy'}",
            "br_family": p.browser,
            "tr_total": p.spent if kind == "buy" else "",
            "derived_tstamp": at,
            "event_name": kinds.get(kind, kind),
            "variation": p.arm if kind == "exposure" else "",
        }
        for i, (p, kind, at) in enumerate(_events())
    ]
    return {"events.csv": rows}


def ga4():
    kinds = {"view": "session_start", "exposure": "experience_impression", "buy": "purchase"}
    rows = [
        {
            "event_date": f"{at:%Y%m%d}",
            "event_timestamp": (at - datetime(1970, 1, 1)) // timedelta(microseconds=1),
            "event_name": kinds.get(kind, kind),
            "user_pseudo_id": f"{10**8 + 7919 * p.n}.{1772000000 + p.n}",
            "user_first_touch_timestamp": 1772000000000000 + p.n * 10**9,
            "device": {"web_info": {"browser": p.browser}},
            "exp_variant_string": f"ABC-77-{int(p.arm != 'control')}"
            if kind == "exposure"
            else None,
            "item_variant": "AB"[p.n % 2] if kind == "buy" else None,
            "ecommerce": {"purchase_revenue": p.spent} if kind == "buy" else {},
        }
        for p, kind, at in _events()
    ]
    return {"events_20260310.jsonl": rows[:700], "events_20260311.jsonl": rows[700:]}


def amplitude():
    """The arm is a property of the user, on every later event too."""
    kinds = {"view": "Page Viewed", "exposure": "$exposure", "buy": "Purchase"}
    rows = [
        {
            "$insert_id": f"i-{i}",
            "amplitude_id": 5 * 10**10 + 104729 * p.n,
            "device_id": p.visitor,
            "user_id": p.user if kind in ("login", "buy") else None,
            "event_time": at,
            "server_upload_time": at + timedelta(hours=2),
            "event_type": kinds.get(kind, kind),
            "version_name": f"2.{p.n % 2}.0",
            "os_name": p.browser,
            "event_properties": {"$revenue": p.spent} if kind == "buy" else {},
            "user_properties": {} if kind == "view" else {"[Experiment] pay": p.arm},
        }
        for i, (p, kind, at) in enumerate(_events())
    ]
    return {"export.jsonl": rows}


def statsig():
    seen = [
        {
            "company_id": "c1",
            "unit_id": p.user,
            "unit_type": "userID",
            "exposure_type": "experiment",
            "name": "pay_button",
            "rule": "4kXb1" if p.arm == "control" else "9Qz7c",
            "experiment_group": "Control" if p.arm == "control" else "Test",
            "first_exposure_utc": p.seen,
        }
        for p in PEOPLE
    ]
    return {"first_exposures.csv": seen, "orders.csv": orders()}


def growthbook():
    seen = [
        {
            "user_id": p.n,
            "timestamp": p.seen,
            "experiment_id": "pay",
            "variation_id": int(p.arm != "control"),
            "browser": p.browser,
        }
        for p in PEOPLE
    ]
    return {"viewed_experiment.csv": seen, "orders.csv": orders(user_id=lambda p: p.n)}


def file_per_arm():
    """Each is numbered from zero, and no column has the arm."""
    files = {"control.csv": [], "new_checkout.csv": []}
    for p in PEOPLE:
        rows = files["control.csv" if p.arm == "control" else "new_checkout.csv"]
        rows.append({"id": len(rows), "converted": int(p.spent > 0), "revenue": p.spent})
    return files


def folder_per_arm():
    files = {"orders.csv": orders()}
    for p in PEOPLE:
        row = {"user_id": p.user, "ts": p.seen}
        files.setdefault(f"seen/{p.arm}/{p.seen:%d}.csv", []).append(row)
    return files


def german():
    seen = [
        {
            "Kundennummer": p.n,
            "Gruppe": "Kontrolle" if p.arm == "control" else "Neu",
            "Datum": f"{p.seen:%d.%m.%Y}",
            "Geschlecht": "mw"[p.n % 2],
        }
        for p in PEOPLE
    ]
    paid = [
        {
            "Kundennummer": p.n,
            "Datum": f"{p.paid:%d.%m.%Y}",
            "Betrag": f"{p.spent} €".replace(".", ","),
        }
        for p in BUYERS
    ]
    return {"teilnehmer.csv": seen, "bestellungen.csv": paid}


def chinese():
    rows = [
        {
            "用户": p.user,
            "分组": "对照组" if p.arm == "control" else "实验组",
            "购买": int(p.spent > 0),
        }
        for p in PEOPLE
    ]
    return {"数据.csv": rows}


def nameless():
    """No header says anything."""
    seen = [
        {
            "c1": p.browser,
            "c2": p.visitor,
            "c3": "blue" if p.arm == "control" else "red",
            "c4": p.seen,
        }
        for p in PEOPLE
    ]
    return {
        "one.csv": seen,
        "two.csv": [{"x": p.paid, "y": p.visitor, "z": p.spent} for p in BUYERS],
    }


SHAPES = [
    *(shop, snowplow, ga4, amplitude, statsig, growthbook),
    *(file_per_arm, folder_per_arm, german, chinese, nameless),
]
