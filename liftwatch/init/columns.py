"""Guesses what each column is for, from its name and its values."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from liftwatch.analysis.design import MAX_ARMS
from liftwatch.storage.inspection.profiling import Column, Profile

# In each list, an earlier word is a stronger hint.
UNIT = (
    "user uid visitor unit player customer account member subject anonymous distinct client "
    "cookie device session"
)
ARM = (
    "variant variation arm treatment bucket group version cell branch condition cohort "
    "experiment test campaign"
)
EXPERIMENT = "experiment test flag feature"
EVENT = "event action type"
TIME = "exposed exposure assigned enrolled seen timestamp time ts datetime created at date dt day"
COUNT = "users units visitors n count sessions visits clicks impressions"
MONEY = "revenue amount spent spend price sales value total gmv"
QUANTITY = (
    "sum count num number rounds views clicks sessions orders purchases duration seconds minutes"
)
SUCCESS = (
    "converted converters conversions conversion buyers bought purchase purchased purchases "
    "orders signups clicks"
)
SEGMENT = "browser platform device os country region market language locale channel plan tier"
CONTROL = "control ctrl baseline original default old off holdout a 0 false"
EXPOSURE = "exposure exposed assignment assigned enrolled experiment impression view"
_MOST_VALUES = 300


def words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    return re.findall(r"[^\W_]+", re.sub(r"(?<=\w{4})id\b", " id", spaced))


def strength(name: str, hints: str) -> int:
    """Zero where `name` has none of the words."""
    ranked = hints.split()
    return max((len(ranked) - ranked.index(w) for w in words(name) if w in ranked), default=0)


def best(columns: Iterable[Column], hints: str) -> Column | None:
    hinted = [column for column in columns if strength(column.name, hints)]
    return max(hinted, key=lambda column: strength(column.name, hints), default=None)


def is_id(column: Column) -> bool:
    return bool(strength(column.name, "id uid uuid guid key"))


@dataclass(frozen=True)
class Roles:
    profile: Profile
    unit: Column | None
    arm: Column | None
    time: Column | None
    experiment: Column | None
    event: Column | None
    event_id: Column | None
    count: Column | None
    values: list[Column]
    """The flags and numbers that are left."""
    segments: list[Column]
    """Labels that are likely to be fixed before exposure, as a segment must be."""
    member: Column | None = None
    """The ids that would be the unit, had the arms not been assigned to whole groups of them."""

    @property
    def is_cumulative(self) -> bool:
        groups = filter(None, (self.arm, self.experiment))
        return bool(
            self.count and self.time and self.profile.always_rises(self.count, self.time, *groups)
        )

    @property
    def exposure_event(self) -> str | None:
        """In a log of several kinds of event, the kind that enrols."""
        if not (self.event and self.arm):
            return None
        kinds = [kind for kind, _ in self.profile.combinations(self.event, self.arm)]
        return max(kinds, key=lambda kind: strength(kind, EXPOSURE), default=None)


def roles(profile: Profile) -> Roles:
    left = [column for column in profile.columns if column.kind != "blank"]

    def take(column: Column | None) -> Column | None:
        if column:
            left.remove(column)
        return column

    def labels() -> list[Column]:
        return [c for c in left if c.distinct <= MAX_ARMS and c.kind not in ("time", "epoch")]

    time = take(_time(left))
    arm = take(_arm(profile, [column for column in labels() if column.distinct > 1]))
    experiment = take(best(labels(), EXPERIMENT)) if arm else None
    event = take(best((c for c in labels() if c.kind == "text" and c.distinct > 1), EVENT))
    event_id = take(best(filter(is_id, left), "event order transaction purchase insert message"))
    unit, member = take(_unit(profile, left)), None
    names = [column for column in left if column.kind == "text" or is_id(column)]
    if unit and arm and (group := take(profile.assigned_on(unit, arm, experiment, names))):
        unit, member = group, unit
    numbers = [column for column in left if column.kind in ("number", "epoch")]
    is_summary = arm and not unit and _is_summary(profile, time, arm, experiment)
    count = take(best(numbers, COUNT)) if is_summary else None
    values = [c for c in left if c.kind in ("flag", "number", "epoch") and not is_id(c)]
    kinds = [
        c for c in left if c.kind == "text" and 1 < c.distinct <= _MOST_VALUES and not is_id(c)
    ]
    segments = [column for column in kinds if unit and strength(column.name, SEGMENT)][:3]
    found = (unit, arm, time, experiment, event, event_id, count)
    return Roles(profile, *found, values, segments, member)


def _time(columns: list[Column]) -> Column | None:
    times = [
        c for c in columns if c.kind == "time" or (c.kind == "epoch" and strength(c.name, TIME))
    ]
    return max(times, key=lambda column: (column.filled, strength(column.name, TIME)), default=None)


def _arm(profile: Profile, columns: list[Column]) -> Column | None:
    def score(column: Column) -> int:
        values = [value for (value,) in profile.combinations(column)]
        names_control = any(strength(value, "control ctrl baseline") for value in values)
        lettered = {value.lower() for value in values} >= {"a", "b"}
        return strength(column.name, ARM) + 20 * names_control + 5 * lettered

    return max((column for column in columns if score(column)), key=score, default=None)


def _unit(profile: Profile, columns: list[Column]) -> Column | None:
    enough = min(MAX_ARMS, profile.rows // 4)
    varied = [c for c in columns if c.distinct > enough and c.kind not in ("flag", "time")]
    ids = list(filter(is_id, varied))
    bare = [column for column in varied if len(words(column.name)) == 1]
    return best(ids, UNIT) or best(bare, UNIT) or max(ids, key=lambda c: c.distinct, default=None)


def _is_summary(profile: Profile, *keys: Column | None) -> bool:
    """Whether there is one row for each time and arm."""
    return max(profile.combinations(*filter(None, keys)).values(), default=0) == 1


def slug(name: str) -> str:
    return re.sub(r"\W+", "_", name.lower()).strip("_") or "data"
