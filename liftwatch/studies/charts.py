"""Each study's result as a picture. The data is inline, so saving one needs no network."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import numpy as np
import polars as pl

from liftwatch.analysis.simulation import studies
from liftwatch.analysis.simulation.studies import NAIVE, Agreement, Curse, Errors, Rollercoaster
from liftwatch.analysis.totals import Floats
from liftwatch.studies.tables import rates

# Okabe and Ito's colours, which colour-blind readers tell apart.
_ORANGE, _BLUE, _GREEN, _PURPLE, _GREY = "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#B8B8B8"


def p_values(agreements: Sequence[Agreement]) -> alt.ConcatChart:
    diagonal = (
        alt.Chart(pl.DataFrame({"p": [0, 1], "prob": [1, 0]}))
        .mark_line(color="black", strokeDash=[4, 3], strokeWidth=1)
        .encode(x="p:Q", y="prob:Q")
    )
    panels = [
        (
            alt.Chart(pl.DataFrame({"p": each.p_value, "prob": each.prob})[:400])
            .mark_circle(size=22, opacity=0.5, color=_ORANGE if each.test == "Fisher" else _BLUE)
            .encode(
                alt.X("p:Q", title="one-sided p-value"),
                alt.Y("prob:Q", title="conjugate chance to win"),
            )
            + diagonal
        ).properties(
            width=220,
            height=220,
            title=alt.Title(
                f"{each.test}, {each.units:,} units",
                subtitle=f"{rates(each.rates)}; largest gap {each.gap.max():.4f}",
            ),
        )
        for each in agreements
    ]
    return _figure(
        panels,
        3,
        "With a flat prior, the chance to win is about one minus the p-value",
        "Each dot is a simulated experiment. On the dashed line the two add up to 1.",
    )


def winners_curse(curses: Sequence[Curse]) -> alt.ConcatChart:
    return _figure(
        [_curse_panel(curse) for curse in curses],
        2,
        "Significant winners overstate their lift",
        f"{rates(studies.CURSE_RATES)}. Dashed: the true difference. Solid: the winners' mean.",
    )


def rollercoaster(ride: Rollercoaster) -> alt.ConcatChart:
    reach = 1.15 * np.abs(ride.estimates[NAIVE].diff[2:]).max().clip(10)
    scale = alt.Scale(domain=[-reach, reach])
    looks = pl.concat(
        pl.DataFrame(
            {
                "units": ride.units,
                "diff": estimate.diff[:, 0],
                "low": estimate.diff_low[:, 0],
                "high": estimate.diff_high[:, 0],
            },
            nan_to_null=True,
        ).with_columns(estimate=pl.lit(name))
        for name, estimate in ride.estimates.items()
    )
    truth = alt.Chart(pl.DataFrame({"diff": [studies.REVENUE_DIFF]}))
    panels = []
    for name in list(ride.estimates)[1:]:
        pair = alt.Chart(looks.filter(pl.col("estimate").is_in([NAIVE, name]))).encode(
            alt.X("units:Q", title="units"), _colour(list(ride.estimates))
        )
        title = "difference per landing ($)"
        panel = alt.layer(
            pair.mark_area(opacity=0.16, clip=True).encode(
                alt.Y("low:Q", scale=scale, title=title), y2="high:Q"
            ),
            truth.mark_rule(strokeDash=[4, 3]).encode(y="diff:Q"),
            pair.mark_line(strokeWidth=2.5, clip=True).encode(y="diff:Q"),
        )
        panels.append(panel.properties(width=400, height=300, title=name))
    return _figure(
        panels,
        2,
        "The naive difference swings; the shrunk one stays calm",
        "One simulated experiment, with 95% intervals. Dashed: the true difference.",
    )


def errors(filtered: Sequence[Errors]) -> alt.ConcatChart:
    edges = np.arange(-6, 11.01, 0.25)
    panels = []
    for each in filtered:
        names = list(each.diff)
        shares = _histograms(each.diff, edges, {name: len(each.diff[name]) for name in names})
        curves = alt.Chart(shares).encode(
            alt.X("low:Q", title="estimated difference per landing ($)"),
            alt.Y("share:Q", title="share of experiments", stack=None).axis(format="%"),
            _colour(names, "group"),
        )
        ratios = [
            f"{name}: {each.squared_error(name) / each.squared_error(NAIVE):.2f} of the naive error"
            for name in names[1:]
        ]
        panel = alt.layer(
            curves.mark_area(opacity=0.2, interpolate="step-after"),
            curves.mark_line(strokeWidth=1.5, interpolate="step-after"),
            _upright(studies.REVENUE_DIFF, strokeDash=[4, 3]),
        )
        title = alt.Title(f"{each.kept} ({each.share:.0%})", subtitle=ratios)
        panels.append(panel.properties(width=270, height=240, title=title))
    figure = _figure(
        panels,
        3,
        "Shrinking trades a bias toward zero for less error",
        "Final estimates of many revenue experiments, and their mean squared error. "
        "Dashed: the true difference.",
    )
    figure.resolve = alt.Resolve(scale={"y": "shared"})
    return figure


def _curse_panel(curse: Curse) -> Any:
    # A difference is a whole number of converters, so bins of whole converters come out smooth.
    width = round(curse.diff.std() * curse.units / 8)
    half = round(4 * curse.diff.std() * curse.units / width)
    middle = round(studies.CURSE_DIFF * curse.units)
    edges = (middle + 0.5 + width * np.arange(-half, half + 1)) / curse.units
    groups = {"significant winner": curse.diff[curse.winner], "other": curse.diff[~curse.winner]}
    shares = _histograms(groups, edges, dict.fromkeys(groups, len(curse.diff)))
    bars = (
        alt.Chart(shares)
        .mark_bar(binSpacing=0)
        .encode(
            alt.X("low:Q", bin="binned", title="observed difference in conversion")
            .axis(format=".1%", values=[step / 1000 for step in range(-2, 6, 2)])
            .scale(domain=[-0.0037, 0.0057]),
            alt.X2("high:Q"),
            alt.Y("share:Q", title="share of experiments").axis(format="%").scale(domainMax=0.05),
            alt.Color("group:N", title=None).scale(domain=list(groups), range=[_BLUE, _GREY]),
        )
    )
    times = curse.overstatement[NAIVE]
    title = alt.Title(
        f"{curse.units:,} units an arm",
        subtitle=f"{curse.winner.mean():.0%} win, and show {times:.2f}× the true difference",
    )
    truth = _upright(studies.CURSE_DIFF, strokeDash=[4, 3])
    winners = _upright(times * studies.CURSE_DIFF, color=_ORANGE, strokeWidth=2)
    return alt.layer(bars, truth, winners).properties(width=400, height=260, title=title)


def _histograms(
    groups: Mapping[str, Floats], edges: Floats, out_of: Mapping[str, int]
) -> pl.DataFrame:
    return pl.concat(
        pl.DataFrame(
            {
                "low": edges[:-1],
                "high": edges[1:],
                "share": np.histogram(values, edges)[0] / out_of[name],
            }
        ).with_columns(group=pl.lit(name))
        for name, values in groups.items()
    )


def _colour(estimates: list[str], field: str = "estimate") -> alt.Color:
    colours = [_ORANGE, _BLUE, _GREEN, _PURPLE]
    legend = alt.Legend(title=None, symbolOpacity=1)
    return alt.Color(f"{field}:N", legend=legend).scale(domain=estimates, range=colours)


def _upright(at: float, **style: Any) -> Any:
    return alt.Chart(pl.DataFrame({"low": [at]})).mark_rule(**style).encode(x="low:Q")


def _figure(panels: Sequence[Any], columns: int, title: str, subtitle: str) -> alt.ConcatChart:
    heading = alt.Title(title, subtitle=subtitle, fontSize=17, subtitleFontSize=12, offset=16)
    figure: alt.ConcatChart = (
        alt.concat(*panels, columns=columns, spacing=28, title=heading, padding=16)
        .configure_title(anchor="start", subtitleColor="#555")
        .configure_axis(gridColor="#EEE", titleFontWeight="normal", tickCount=6)
        .configure_legend(orient="bottom", labelFontSize=12)
        .configure_view(stroke=None)
    )
    return figure
