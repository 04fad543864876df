"""The charts as Vega-Lite specifications, without their data.

One specification serves every experiment. It reads the datasets `shown` (one series), `others`
(those of the other treatments) and `alerts`, the parameter `conjugate` and those of a `Panel`.
It holds no user's text, so no name can become a field or an expression.
"""

from typing import Any, Literal, get_args

from liftwatch.storage.results.series import COLUMNS

Spec = dict[str, Any]
Kind = Literal["lift", "risk", "chance"]
Axis = Literal["units", "date"]
KINDS: tuple[Kind, ...] = get_args(Kind)
AXES: tuple[Axis, ...] = get_args(Axis)

LEAST_RISK = 1e-5

# Okabe and Ito's colours, each with a stroke of its own, so that none is told by hue alone.
_SOLID, _DASHED, _DOTTED = [1, 0], [6, 3], [1.5, 2.5]
_BLUE, _ORANGE, _GREEN, _INK, _MUTED = "#0072B2", "#D55E00", "#009E73", "#1C2430", "#5B6675"
_LINES = {
    "shrunk": (_BLUE, _SOLID, 2.5),
    "naive": (_ORANGE, _DASHED, 1.75),
    "conjugate": (_GREEN, _DOTTED, 2),
    "ship it": (_BLUE, _SOLID, 2.5),
    "keep control": (_INK, _DASHED, 1.25),
    "others": ("#C2C9D2", _SOLID, 1.25),
}
_CONFIG = {
    "font": "system-ui, -apple-system, 'Segoe UI', Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelColor": _MUTED,
        "labelFontSize": 11,
        "labelPadding": 6,
        "titleColor": _MUTED,
        "titleFontWeight": "normal",
        "gridColor": "#EDF0F3",
        "domainColor": "#C2C9D2",
        "tickColor": "#C2C9D2",
    },
    "axisX": {"grid": False, "labelSeparation": 8},
    "axisY": {"domain": False, "ticks": False},
    "legend": {"orient": "top", "labelFontSize": 12, "labelColor": _INK, "symbolSize": 300},
    "title": {"anchor": "start", "fontSize": 16, "color": _INK, "subtitleColor": _MUTED},
}
_WANTED = "(conjugate || datum.line != 'conjugate')"


def specification(kind: Kind, by: Axis) -> Spec:
    layers = {"lift": _lift, "risk": _risk, "chance": _chance}[kind](_x(by))
    select = {"type": "point", "on": "pointerover", "clear": "pointerout", "fields": ["look"]}
    hover = {"name": "hover", "select": select, "views": ["pointer"]}
    return {"config": _CONFIG, "params": [hover], "layer": layers}


def _lift(x: Spec) -> list[Spec]:
    """The rollercoaster. What lies outside `lift_range` is cut off."""
    label = "datum.value ? format(datum.value, relative ? '+,~%' : '+,~r') : '0'"
    y = _y({"domain": {"expr": "lift_range"}, "nice": False}, label)
    names = ("naive", "conjugate", "shrunk")
    tooltip = {name.capitalize(): _with_interval(name) for name in reversed(names)}
    return [
        *(layer for name in reversed(names) for layer in _band(name, x, y)),
        _level("0", y, strokeDash=_SOLID),
        *_alerts(x, labelled=True),
        *_lines({name: f"datum.{name}" for name in names}, x, y),
        *_hover(x, tooltip),
    ]


def _risk(x: Spec) -> list[Spec]:
    scale = {
        "type": "log",
        "domain": [LEAST_RISK, {"expr": "2 * max(most_risk, max_risk)"}],
        "nice": False,
    }
    label = f"(datum.value <= {LEAST_RISK * 1.01} ? '≤' : '') + format(datum.value, ',~%')"
    y = _y(scale, label, values=[float(f"1e{power}") for power in range(-5, 3)])
    lines = {
        "keep control": _if_valid("control_regret", f"max({{}}, {LEAST_RISK})"),
        "ship it": _if_valid("risk", f"max({{}}, {LEAST_RISK})"),
    }
    worded = f"{{}} < {LEAST_RISK} ? '<0.001%' : format({{}}, '.2p')"
    tooltip = {
        "Ship it": _if_valid("risk", worded, "'–'"),
        "Keep control": _if_valid("control_regret", worded, "'–'"),
    }
    return [
        *_alerts(x),
        *_lines(lines, x, y, others=lines["ship it"]),
        *_threshold("max_risk", "allowed", y, below=True),
        *_hover(x, tooltip),
    ]


def _chance(x: Spec) -> list[Spec]:
    y = _y({"domain": [0, 1]}, "format(datum.value, '.0%')", values=[0, 0.25, 0.5, 0.75, 1])
    lines = {"conjugate": "datum.conjugate_prob", "shrunk": "datum.prob"}
    worded = "{} >= 0.9995 ? '>99.9%' : {} <= 0.0005 ? '<0.1%' : format({}, '.1%')"
    tooltip = {
        "Chance to win": _if_valid("prob", worded, "'–'"),
        "Conjugate": _if_valid("conjugate_prob", worded, "'–'"),
    }
    return [
        *_alerts(x),
        *_lines(lines, x, y, others="datum.prob"),
        *_threshold("min_chance", "chance needed", y, below=True),
        *_threshold("min_chance > 0.5 ? 1 - min_chance : null", "to rule it out", y),
        *_hover(x, tooltip),
    ]


def _x(by: Axis) -> Spec:
    ticks = {"tickCount": {"expr": "max(2, width / 90)"}}
    scale = {"domain": {"expr": f"{by}_range"}, "nice": False}
    if by == "units":
        axis = {"labelExpr": "datum.value ? format(datum.value, '~s') : '0'", **ticks}
        return {"field": by, "type": "quantitative", "title": by, "scale": scale, "axis": axis}
    formats = {"year": "%Y", "month": "%b %-d", "week": "%b %-d", "date": "%b %-d"}
    axis = {"format": formats | {"hours": "%H:%M", "minutes": "%H:%M"}, **ticks}
    scale["type"] = "utc"
    return {"field": by, "type": "temporal", "title": "date (UTC)", "scale": scale, "axis": axis}


def _y(scale: Spec, label: str, **axis: Any) -> Spec:
    axis = {"labelExpr": label, "tickCount": 6, **axis}
    return {"field": "value", "type": "quantitative", "title": None, "scale": scale, "axis": axis}


def _layer(data: str, mark: Spec, *steps: Spec, **encoding: Any) -> Spec:
    rows = [] if data == "alerts" else [{"flatten": list(COLUMNS)}]
    transform = [*rows, _set("date", "isValid(datum.time) ? datum.time * 1000 : null"), *steps]
    return {"data": {"name": data}, "transform": transform, "mark": mark, "encoding": encoding}


def _set(field: str, expression: str) -> Spec:
    return {"calculate": expression, "as": field}


def _if_valid(field: str, expression: str, otherwise: str = "null") -> str:
    """`expression`, with the field at each `{}`."""
    value = f"datum.{field}"
    return f"isValid({value}) ? ({expression.replace('{}', value)}) : {otherwise}"


def _with_interval(name: str) -> str:
    value, low, high = (
        _if_valid(f"{name}{end}", "format({}, relative ? '+,.3p' : '+,.3r')", "'–'")
        for end in ("", "_low", "_high")
    )
    interval = _if_valid(f"{name}_low", f"' (' + ({low}) + ' to ' + ({high}) + ')'", "''")
    return f"({value}) + ({interval})"


def _band(name: str, x: Spec, y: Spec) -> list[Spec]:
    """The 95% interval; as a bar where there is only one look."""
    colour, is_shrunk = _LINES[name][0], name == "shrunk"
    steps = (_set("line", f"'{name}'"), {"filter": _WANTED})
    ends = {"x": x, "y": y | {"field": f"{name}_low"}, "y2": {"field": f"{name}_high"}}
    mark = {"color": colour, "clip": True, "aria": False}
    edge = {"stroke": colour, "strokeWidth": 0.75, "strokeOpacity": 0.3, "fillOpacity": 0.035}
    area = {"type": "area", **mark, **({"color": "#BFE1FA", "opacity": 0.8} if is_shrunk else edge)}
    bar = {"type": "rule", **mark, "opacity": 0.25, "strokeWidth": 6 if is_shrunk else 16}
    alone = {"filter": "looks == 1"}
    return [_layer("shown", area, *steps, **ends), _layer("shown", bar, *steps, alone, **ends)]


def _lines(values: dict[str, str], x: Spec, y: Spec, others: str | None = None) -> list[Spec]:
    """A line for each of `values`, with a dot at the open look; the last is drawn on top."""
    names = [*reversed(values), *(["others"] if others else [])]
    style = _style(names)
    line = {"type": "line", "clip": True, "strokeJoin": "round", "aria": False}
    dot = {"type": "circle", "size": 45, "opacity": 1, "aria": False}
    drawn = {"x": x, "y": y, "order": {"field": "look", "type": "quantitative"}, **style}
    layers = []
    if others:
        steps = (_set("line", "'others'"), _set("value", others))
        detail = {"field": "treatment", "type": "nominal"}
        layers.append(
            _layer("others", line | {"strokeWidth": 1.25}, *steps, detail=detail, **drawn)
        )
    for name, value in values.items():
        colour, _, width = _LINES[name]
        own = (_set("line", f"'{name}'"), {"filter": _WANTED}, _set("value", value))
        layers.append(_layer("shown", line | {"strokeWidth": width}, *own, **drawn))
        last = {"filter": "datum.look == looks"}
        layers.append(_layer("shown", dot | {"color": colour}, *own, last, x=x, y=y))
    return layers


def _style(names: list[str]) -> Spec:
    """Colour and stroke by line, with a legend of those that are drawn."""

    def without(*absent: str) -> str:
        return repr([name for name in names if name not in absent])

    drawn = (
        f"conjugate ? (several ? {without()} : {without('others')}) : "
        f"(several ? {without('conjugate')} : {without('conjugate', 'others')})"
    )
    legend = {"title": None, "symbolType": "stroke", "values": {"expr": drawn}}
    return {
        channel: {
            "field": "line",
            "type": "nominal",
            "scale": {"domain": names, "range": [_LINES[name][index] for name in names]},
            "legend": legend,
        }
        for index, channel in enumerate(("color", "strokeDash"))
    }


def _level(value: str, y: Spec, **mark: Any) -> Spec:
    """A horizontal rule, or none where `value` is null."""
    return {
        "data": {"values": [{}]},
        "transform": [_set("value", value), {"filter": "isValid(datum.value)"}],
        "mark": {"type": "rule", "color": _MUTED, "strokeDash": [2, 3], "aria": False, **mark},
        "encoding": {"y": y},
    }


def _threshold(value: str, meaning: str, y: Spec, *, below: bool = False) -> list[Spec]:
    text = {"expr": f"format(datum.value, '.4~p') + ' {meaning}'"}
    label = {"type": "text", "text": text, "x": 4, "dy": 10 if below else -9, "align": "left"}
    halo = label | {
        "stroke": "white",
        "strokeWidth": 5,
        "strokeJoin": "round",
        "strokeDash": _SOLID,
    }
    return [_level(value, y, **mark) for mark in ({}, halo, label)]


def _alerts(x: Spec, *, labelled: bool = False) -> list[Spec]:
    rule = {"type": "rule", "color": "#7B3294", "strokeWidth": 1.25}
    flag = rule | {"type": "point", "shape": "triangle-down", "filled": True, "opacity": 1}
    label = {"type": "text", "color": rule["color"], "align": "right", "fontWeight": 600}
    row = {"expr": "8 + 14 * (datum.number % 4)"}
    marks = [rule, flag | {"y": -3, "size": 80}]
    marks += [label | {"dx": -6, "y": row, "text": {"expr": "datum.label"}}] * labelled
    return [_layer("alerts", mark | {"aria": False}, x=x) for mark in marks]


def _hover(x: Spec, values: dict[str, str]) -> list[Spec]:
    """A rule at the look nearest to the pointer, and a tooltip that holds `values`.

    Each look has an unseen strip: Vega-Lite's own `nearest` shows text fields as "undefined".
    Looks with the same date share theirs.
    """
    when = _if_valid("date", "', ' + utcFormat({}, '%Y-%m-%d %H:%M UTC')", "''")
    values = {
        "Look": f"format(datum.look, ',') + ({when})",
        "Units": "format(datum.units, ',')",
        **values,
    }
    at = x["field"]
    neighbours = [{"op": op, "field": at, "as": op} for op in ("lag", "lead")]
    furthest = [{"op": op, "field": of, "as": op} for op, of in (("min", "lag"), ("max", "lead"))]
    strips = _layer(
        "shown",
        {"type": "rect", "opacity": 0, "aria": False},
        {"window": neighbours},
        {"window": [{"op": "row_number", "as": "nth"}], "groupby": [at]},
        {"joinaggregate": [*furthest, {"op": "count", "as": "alike"}], "groupby": [at]},
        _set("left", _if_valid("min", f"({{}} + datum.{at}) / 2", f"{at}_range[0]")),
        _set("right", _if_valid("max", f"({{}} + datum.{at}) / 2", f"{at}_range[1]")),
        _set("each", "(datum.right - datum.left) / datum.alike"),
        _set("from", "datum.left + datum.each * (datum.nth - 1)"),
        _set("to", "datum.left + datum.each * datum.nth"),
        *(_set(title, value) for title, value in values.items()),
        x=x | {"field": "from"},
        x2={"field": "to"},
        tooltip=[{"field": title, "type": "nominal"} for title in values],
    )
    pointed_at = {"filter": {"param": "hover", "empty": False}}
    rule = _layer("shown", {"type": "rule", "color": _MUTED, "aria": False}, pointed_at, x=x)
    return [rule, strips | {"name": "pointer"}]
