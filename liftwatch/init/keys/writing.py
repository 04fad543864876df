"""Writes the tables of a draft as TOML, with a remark on each key where it first stands."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import tomlkit

Tables = dict[tuple[str, ...], dict[str, object]]

_COLUMN = 36
_HEADING = "# Drafted by `liftwatch init`. `liftwatch check` tries it on the data."
_FOOT = '# [alerts.team]\n# webhook = "${TEAM_WEBHOOK}"'
_REMARKS = {
    "path": "a file, a folder or a glob",
    "cursor": "only rows from about its last value are read",
    "unit": "who is counted",
    "arm": "what they saw",
    "time": 'in UTC; else add timezone = "Europe/Berlin"',
    "count": "the units in each row",
    "cumulative": "whether the totals run from the start",
    "id": "rows with equal ids are one event",
    "rows": "what it means when a unit returns in a later file",
    "alias": "another id of the same unit",
    "through": "the source that links these ids to the units",
    "ignore": "personal data, never stored",
    "arms": "the control first",
    "split": "the planned traffic; equal by default",
    "segments": "clear harm in one of them holds a decision",
    "primary": "the metric that decides",
    "cap": "no unit counts for more than this percentile",
    "guardrail": "no arm ships while it risks 1% of this",
}


@dataclass
class Draft:
    tables: Tables = field(default_factory=dict)
    guessed: list[str] = field(default_factory=list)
    to_check: list[str] = field(default_factory=list)


class Offered(NamedTuple):
    """A value that is written as a comment, for the user to turn on."""

    value: object


def as_toml(tables: Tables) -> str:
    """Keys whose value is None or empty are left out."""
    remarks, blocks = dict(_REMARKS), [_HEADING]
    for path, keys in tables.items():
        lines = [f"[{'.'.join(tomlkit.key(name).as_string() for name in path)}]"]
        for key, value in keys.items():
            if value or value is False:
                is_offered = isinstance(value, Offered)
                item = _item(value.value if isinstance(value, Offered) else value)
                line = f"{'# ' * is_offered}{key} = {item.as_string()}"
                remark = remarks.pop(key, None)
                lines.append(f"{line:{_COLUMN - 2}}  # {remark}" if remark else line)
        blocks.append("\n".join(lines))
    return "\n\n".join([*blocks, _FOOT]) + "\n"


def _item(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return tomlkit.item(value)
    table = tomlkit.inline_table()
    table.update({key: _item(inner) for key, inner in value.items()})
    return table
