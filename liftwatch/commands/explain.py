import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

import liftwatch
from liftwatch.analysis import wording
from liftwatch.commands._options import json_option, project_option
from liftwatch.terminal import plain, table

if TYPE_CHECKING:
    from liftwatch.storage.inspection.explanation import Explanation

_MOST_PRINTED = 200


@click.command()
@click.argument("experiment")
@click.argument("unit")
@json_option
@project_option
def explain(experiment: str, unit: str, as_json: bool, folder: Path) -> None:
    """Show one unit's rows, and how each was counted.

    UNIT is its id, or an alias.

    \b
    Example:
      liftwatch explain checkout u1042
    """
    found = liftwatch.Project(folder).explain(experiment, unit)
    if as_json:
        click.echo(json.dumps(asdict(found), indent=2, default=lambda at: f"{at.isoformat()}Z"))
        return
    click.echo("\n".join(map(plain, [_headline(found), *found.notes])))
    if found.values:
        values = (
            f"{name} {'not yet, as its window is open' if value is None else f'{value:,.10g}'}"
            for name, value in found.values.items()
        )
        click.echo(plain(f"It counts for: {'; '.join(values)}."))
    if found.rows:
        click.echo("\n" + _rows(found))


def _headline(found: "Explanation") -> str:
    who = found.unit + (f" (also {wording.listed(found.aliases[:10])})" if found.aliases else "")
    if not found.arm:
        why = "" if found.rows else f": no source of {found.experiment} has a row with this id"
        return f"{who} has not enrolled in {found.experiment}{why}."
    when = f" at {found.enrolled_at} UTC" if found.enrolled_at else ""
    return f"{who} enrolled in {found.experiment}{when}, in the arm {found.arm}."


def _rows(found: "Explanation") -> str:
    from liftwatch.storage.inspection.explanation import in_words

    lines, reasons = [], dict[str, list[str]]()
    for row in found.rows[:_MOST_PRINTED]:
        by_reason: dict[str, list[str]] = {}
        for reader, reason in row["reasons"].items():
            by_reason.setdefault(reason, []).append(reader)
        if len(by_reason) > 1:
            by_reason.pop("unrelated", None)
        reasons |= by_reason
        held = (f"{name}={text[:40]}" for name, text in row["columns"].items() if text)
        fates = (f"{', '.join(readers)}: {reason}" for reason, readers in by_reason.items())
        place = row["path"] + (f":{row['line']}" if row["line"] else "")
        lines.append([str(row["time"] or ""), place, " ".join(held), "; ".join(fates) or "a link"])
    text = [table(["time (UTC)", "file and line", "holds", "became"], lines), ""]
    if more := len(found.rows) + found.more_rows - len(lines):
        text.append(f"And {more:,} later rows; --json gives up to 10,000.")
    text += [f"{reason}: {in_words(reason)}" for reason in reasons if reason != "counted"]
    return "\n".join(text).rstrip()
