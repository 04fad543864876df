"""`status` for a terminal: one experiment in full, a few in brief, or many as a table."""

import shutil
from collections.abc import Iterator, Sequence
from textwrap import fill, indent

from click import style

from liftwatch.analysis import wording
from liftwatch.analysis.decision.open_look import OpenLook
from liftwatch.analysis.wording.alerts import direction
from liftwatch.status import health, scorecard, segments, words
from liftwatch.status.health import Notice
from liftwatch.storage.results.overview import Overview
from liftwatch.terminal import plain, table

MOST_IN_BRIEF = 6

_COLOURS = {
    "ship": "green",
    "keep_control": "blue",
    "tie": "cyan",
    "hold": "yellow",
    "invalid": "red",
    None: "red",
    "better": "green",
    "worse": "red",
}
_WIDEST = 100
_MARGIN = len("  Outlook  ")


def status_text(overviews: Sequence[Overview]) -> str:
    if not overviews:
        return "There is no experiment yet. Add one to liftwatch.toml, then `liftwatch run`."
    last_run_at = overviews[0].last_run_at
    footer = [f"Last run {wording.moment(last_run_at)}."] if last_run_at else []
    if len(overviews) == 1:
        [overview] = overviews
        metrics = overview.metrics if overview.has_data else []
        blocks = [_brief(overview)]
        blocks += [_metric(overview, metric) for metric in metrics]
    else:
        overviews = words.by_urgency(overviews)
        footer.insert(0, f"{words.how_many(overviews)}.")
        footer.append("For one experiment in full: liftwatch status EXPERIMENT")
        if len(overviews) <= MOST_IN_BRIEF:
            blocks = [_brief(overview) for overview in overviews]
        else:
            blocks = [_table(overviews), *_needing_attention(overviews)]
    return "\n\n".join([*blocks, style(" ".join(footer), dim=True)])


def _brief(overview: Overview) -> str:
    lines = [_headline(overview), _line("Why", words.reason(overview))]
    if about := words.about(overview):
        lines.insert(1, _line("About", about))
    notices = health.beside_the_reason(overview)
    lines += [_notice(notice) for notice in notices if notice.is_warning]
    if overview.has_data:
        lines.append(_lift(overview))
        if worth := scorecard.worth(overview):
            lines.append(_line("Worth", worth))
        lines += _scorecard(overview) if len(overview.metrics) > 1 else []
        if adjustment := words.adjustment(overview):
            lines.append(_line("Gain", adjustment))
        lines.append(_line("Data", f"{words.basis(overview.look)}."))
    if outlook := words.outlook(overview):
        lines.append(_line("Outlook", outlook))
    for alert in overview.standing_alerts:
        lines.append(_line("Alert", words.standing_alert(overview, alert), "magenta"))
    return "\n".join([*lines, *(_notice(notice) for notice in notices if not notice.is_warning)])


def _headline(overview: Overview) -> str:
    colour = _COLOURS.get(overview.experiment["verdict"])
    name = style(f"{plain(overview.name)}: ", bold=True)
    marks = "".join(f"  [{plain(mark)}]" for mark in words.marks(overview))
    return name + style(plain(words.verdict(overview)), fg=colour, bold=True) + marks


def _lift(overview: Overview) -> str:
    effect, metric = words.leading_effect(overview), overview.design.primary
    return _line(
        "Lift" if effect.relative else "Change",
        "Not to be trusted: "
        * (overview.look.verdict == "invalid")
        + f"{effect.with_interval('shrunk')} for {effect.row.arm} in {metric}"
        f"{direction(overview.design, metric)}; naive {effect.with_interval('naive')}",
    )


def _scorecard(overview: Overview) -> Iterator[str]:
    for number, (metric, effect, judged) in enumerate(scorecard.scores(overview)):
        line = _line("" if number else "Metrics", f"{metric} {effect.with_interval('shrunk')}")
        yield f"{line} {style(judged, fg=_COLOURS.get(judged), dim=judged == 'unclear')}"


def _notice(notice: Notice) -> str:
    label, colour = ("Warning", "yellow") if notice.is_warning else ("Note", None)
    examples = (_line("", example) for example in notice.examples)
    return "\n".join([_line(label, notice.text, colour), *examples])


def _line(label: str, text: str, colour: str | None = None) -> str:
    width = min(shutil.get_terminal_size((_WIDEST, 0)).columns, _WIDEST)
    wrapped = "\n".join(
        fill(plain(line), max(width - _MARGIN, 30), break_long_words=False, break_on_hyphens=False)
        for line in text.split("\n")
    )
    margin = style(f"  {label}".ljust(_MARGIN), fg=colour, dim=colour is None)
    return margin + wrapped.replace("\n", "\n" + " " * _MARGIN)


def _metric(overview: Overview, metric: str) -> str:
    title = f"{style(plain(metric), bold=True)} ({words.role(overview, metric)})"
    mean_name = overview.definition.experiment.metrics[metric].mean_name
    tables = [_arms(overview.look, metric, mean_name), _effects(overview, metric)]
    if metric in overview.design.deciding:
        tables += (_segments(*group) for group in segments.groups(overview.look, metric).items())
    return f"{title}\n" + indent("\n\n".join(tables), "  ")


def _arms(look: OpenLook, metric: str, mean_name: str) -> str:
    control, *treatments = look.rows(metric)
    kind = look.design.models[metric].kind
    header = ["arm", "units", mean_name, "chance to win", "risk", "chance to be best"]
    rows = [
        [
            row.arm,
            wording.count(row.n),
            kind.word_mean(row.mean),
            "" if row is control else wording.chance(row.shrunk_prob),
            "" if row is control else wording.risk(row.shrunk_risk),
            wording.chance(row.prob_best),
        ]
        for row in (control, *treatments)
    ]
    shown = slice(None if len(treatments) > 1 else -1)
    return table(header[shown], (row[shown] for row in rows))


def _effects(overview: Overview, metric: str) -> str:
    look = overview.look
    control, *treatments = look.rows(metric)
    return table(
        [f"against {control.arm}", "shrunk (95%)", "naive (95%)", "valid at any look"],
        (
            [
                f"{row.arm}, {'lift' if effect.relative else words.absolute(overview, metric)}",
                effect.with_interval("shrunk"),
                effect.with_interval("naive"),
                effect.interval("sequence"),
            ]
            for row in treatments
            for effect in words.effects(look, row)
        ),
    )


def _segments(title: str, rows: Sequence[segments.Segment]) -> str:
    return table(
        [title, "units", "shrunk (95%)", "naive"],
        (
            [
                row.name + " (HARMED)" * row.is_harmed,
                wording.count(row.units),
                row.lift,
                wording.lift(row.naive),
            ]
            for row in rows
        ),
    )


def _table(overviews: Sequence[Overview]) -> str:
    header = ["experiment", "verdict", "units", "shrunk lift (95%)", "naive", "note"]
    return table(header, map(_row, overviews))


def _row(overview: Overview) -> list[str]:
    numbers, notes = [wording.MISSING] * 2, words.marks(overview)
    if overview.has_data and overview.look.verdict != "invalid":
        effect = words.leading_effect(overview)
        numbers = [effect.with_interval("shrunk"), effect.value("naive")]
        design, named = overview.design, overview.look.verdict_arm
        notes += [f"for {effect.row.arm}"] * (len(design.arms) > 2 and named != effect.row.arm)
        notes += ["per unit"] * (not effect.relative)
        notes += ["lower is better"] * (design.models[design.primary].better == "lower")
    notes = ["WARNING"] * bool(health.warnings(overview)) + notes
    units = wording.count(overview.experiment["units"])
    return [overview.name, words.verdict(overview), units, *numbers, ", ".join(notes)]


def _needing_attention(overviews: Sequence[Overview]) -> Iterator[str]:
    """What the table cannot show. Experiments that share their warnings are named together."""
    names: dict[str, list[str]] = {}
    for overview in overviews:
        lines = [_line("Why", words.reason(overview))] * (
            overview.experiment["verdict"] in ("invalid", "hold")
        )
        lines += [
            _line("Alert", words.standing_alert(overview, alert), "magenta")
            for alert in words.other_alerts(overview)
        ]
        lines += (_notice(n) for n in health.beside_the_reason(overview) if n.is_warning)
        for line in lines:
            names.setdefault(line, []).append(plain(overview.name))
    shared: dict[str, list[str]] = {}
    for line, concerned in names.items():
        shared.setdefault(wording.listed(concerned), []).append(line)
    for heading, lines in shared.items():
        yield "\n".join([style(heading, bold=True), *lines])
