"""The report: one HTML file with its data, styles and scripts inside."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

import vl_convert
from jinja2 import Environment, PackageLoader, StrictUndefined

from liftwatch.analysis import wording
from liftwatch.analysis.wording.alerts import direction
from liftwatch.report import drawings
from liftwatch.report.panels import panels
from liftwatch.report.settings_text import settings
from liftwatch.report.specs import AXES, KINDS, specification
from liftwatch.status import health, scorecard, segments, words
from liftwatch.storage.results.overview import read_overviews
from liftwatch.storage.results.query import open_results
from liftwatch.storage.results.series import read_series
from liftwatch.storage.results.shipped import read_impacts


def write_page(folder: Path, experiment: str | None, output: Path) -> None:
    output.write_bytes(_page(folder, experiment).encode())


def _page(folder: Path, experiment: str | None) -> str:
    with open_results(folder) as results:
        overviews = words.by_urgency(read_overviews(results, experiment))
        series = read_series(results, overviews)
        impacts = [] if experiment else read_impacts(results)
    charts = {
        "specs": {kind: {by: specification(kind, by) for by in AXES} for kind in KINDS},
        # Lists, in the page's order: in JavaScript, a name such as __proto__ is no safe key.
        "panels": [
            [[*map(vars, panels(each, *metric))] for metric in series.get(each.name, {}).items()]
            for each in overviews
        ],
    }
    script = _script() if series else ""
    return (
        _environment()
        .get_template("page.html")
        .render(
            title=experiment or folder.resolve().name,
            overviews=overviews,
            charts=charts,
            impacts=impacts,
            style=_asset("page.css"),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )


@cache  # bundling takes seconds
def _script() -> str:
    vega = vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")
    return f"{vega}\n{_asset('page.js')}"


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["alert_title"] = words.alert_title
    environment.globals.update(
        wording=wording,
        words=words,
        health=health,
        settings=settings,
        drawings=drawings,
        segments=segments,
        scorecard=scorecard,
        direction=direction,
    )
    return environment
