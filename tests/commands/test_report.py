import json
import shutil
from xml.etree import ElementTree

import pytest
from endpoints import Webhook
from playwright.sync_api import expect, sync_playwright
from projects import Sandbox

from liftwatch import LiftwatchError
from liftwatch.report.panels import lift_range

SCRIPT = "<script>alert(1)</script>"
QUOTED = """a.b[0] "it's" \\ <!-- `<i>`"""
ARMS = ["__proto__", SCRIPT, QUOTED]
EXPERIMENT, METRIC = "</script><img src=x onerror=alert(2)>", "{{ m }}.x['</style>']"
SECRET = "hunter2-token"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """A winner among hostile names, a lone look without times, no data, and a failed delivery."""
    project = Sandbox(tmp_path_factory.mktemp("hostile"))
    project.enrol(dict(zip(ARMS, [(100, 2000), (200, 2000), (100, 2000)], strict=True)))
    project.write(
        "plain/1.csv", "arm,net", (("AB"[i % 2], (-5, -3, 5, 7)[i % 4]) for i in range(40))
    )
    shop = {
        "source": "seen",
        "arms": ARMS,
        "look_every": 200,
        "metrics": {
            METRIC: {"type": "conversion", "source": "orders"},
            "spent": {"type": "revenue", "source": "orders", "value": "amount"},
        },
    }
    net = {"net": {"type": "mean", "value": "net"}}
    with Webhook(*[400] * 9) as team:
        project.configure(
            sources={
                "seen": {"path": "seen", "unit": "user", "arm": "arm", "time": "at"},
                "orders": {"path": "orders", "unit": "user", "time": "at"},
                "plain": {"path": "plain", "arm": "arm"},
            },
            experiments={
                EXPERIMENT: shop,
                "later": shop | {"start": "2090-01-01"},
                "untimed": {"source": "plain", "arms": ["A", "B"], "metrics": net},
            },
            alerts={"team": {"webhook": f"{team.url}/{SECRET}"}},
        )
        assert len(project.run().problems) == 1
    return project


@pytest.fixture(scope="module")
def report(hostile):
    output = hostile.folder / "report.html"
    assert hostile.command("report", "--output", str(output)).exit_code == 0
    return output


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("there is no Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def page(browser, report):
    """The report at a phone's width. It must log nothing, ask for nothing and open no dialog."""
    page, noise = browser.new_page(viewport={"width": 390, "height": 800}, has_touch=True), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: noise.append(message.text))
    page.on("pageerror", lambda error: noise.append(error))
    page.on("dialog", lambda dialog: (noise.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url == report.as_uri() or noise.append(request.url))
    page.goto(report.as_uri())
    yield page
    page.close()
    assert noise == []


def charts_of(page, number):
    form = page.locator(f"#experiment-{number} .charts")
    form.scroll_into_view_if_needed()
    expect(form.locator("svg")).to_have_count(3)
    return form


@pytest.mark.drill
def test_the_charts_are_drawn_and_follow_their_controls(page, hostile):
    form = charts_of(page, 1)
    lift = form.locator("[data-kind=lift]")
    lines = lift.locator(".mark-line path")
    expect(lines).to_have_count(2)
    assert lines.last.get_attribute("d").count("L") == 30
    expect(lift).to_contain_text("alert: ship")
    expect(form.locator("[data-kind=risk]")).to_contain_text("0.25% allowed")

    plot = lift.locator("svg")
    tooltip = page.locator("#vg-tooltip-element")
    plot.tap(position={"x": 300, "y": 150})
    expect(tooltip).to_be_visible()
    expect(tooltip).to_be_in_viewport(ratio=1)
    tapped = tooltip.text_content()
    plot.hover(position={"x": 200, "y": 150})
    expect(tooltip).not_to_have_text(tapped)
    expect(tooltip).to_be_visible()
    look = int(tooltip.locator(".value").first.inner_text().split(",")[0])
    [(shrunk,)] = hostile.sql(
        "select shrunk_lift from trajectory where (metric, arm, look) = (?, ?, ?)",
        [METRIC, SCRIPT, look],
    ).rows()
    shown = tooltip.locator(".value").nth(2).inner_text().split("%")[0]
    assert float(shown) == pytest.approx(100 * shrunk, rel=0.005)

    form.get_by_text("Show conjugate").click()
    expect(lines).to_have_count(3)
    form.locator("label", has_text="date").click()
    expect(lift).to_contain_text("Mar ")
    strips = lift.locator(".pointer_marks path")
    assert min(strips.evaluate_all("all => all.map(each => each.getBBox().width)")) > 1
    strips.last.hover()
    expect(tooltip.locator(".value").first).to_contain_text("31, ")
    assert page.locator("#experiment-3 svg").count() == 0, "it is far below the screen"
    assert "Difference per unit in net" in charts_of(page, 3).inner_text()
    expect(page.locator("#experiment-2")).to_contain_text("No unit has enrolled yet")


@pytest.mark.drill
def test_names_stay_text_in_the_page(page):
    form = charts_of(page, 1)
    assert page.locator("h2").first.inner_text() == EXPERIMENT
    assert page.locator("section .badge").first.inner_text() == f"Ship {SCRIPT}"
    page.get_by_text("All estimates").first.click()
    assert page.locator(".arms").first.locator("tbody th").nth(2).inner_text().startswith(QUOTED)
    form.locator("label", has_text="it's").click()
    expect(form.locator("figcaption").last).to_have_text(
        f"Chance that {QUOTED} beats __proto__ on {METRIC}"
    )
    assert page.locator("script").count() == 2
    assert page.locator("img, :not(.bar) > i").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.drill
def test_the_overview_says_what_to_do_and_its_links_lead_there_and_back(page):
    expect(page.locator("header")).to_contain_text("3 experiments, of which 1 needs action")
    expect(page.locator("nav .why").first).to_contain_text("it has a chance of")
    for number in (3, 1, 2):
        page.locator(f'nav a[href="#experiment-{number}"]').tap()
        expect(page.locator(f"#experiment-{number} h2")).to_be_in_viewport()
        page.locator(f"#experiment-{number} .heading a").tap()
        expect(page.locator("h1")).to_be_in_viewport()


@pytest.mark.drill
def test_the_page_may_not_make_a_request(browser, report):
    page = browser.new_page()
    page.goto(report.as_uri())
    with Webhook() as listener:
        post = "fetch(url, {method: 'POST', mode: 'no-cors', body: '{}'})"
        assert page.evaluate(f"url => {post}.then(() => 1, () => 0)", listener.url) == 0
    page.close()
    assert listener.requests == []


@pytest.mark.drill
def test_a_failed_delivery_shows_without_its_secret(hostile, report):
    for text in (report.read_text("utf-8"), hostile.command("status", "--json").stdout):
        assert "1 alert not yet delivered to" in text
        assert SECRET not in text


def test_results_that_a_failed_run_left_behind_say_so(hostile, tmp_path):
    project = Sandbox(shutil.copytree(hostile.folder, tmp_path / "project"))
    assert project.configure(sorces={}).command("run").exit_code == 2
    project.report(tmp_path / "later.html", "later")
    assert "these results are out of date" in (tmp_path / "later.html").read_text("utf-8")


def test_an_experiment_without_data_needs_no_script(hostile, tmp_path):
    hostile.report(tmp_path / "later.html", "later")
    text = (tmp_path / "later.html").read_text("utf-8")
    assert "No unit has enrolled yet" in text
    assert "<script" not in text


@pytest.mark.drill
def test_names_stay_text_in_notebooks_and_images(hostile, tmp_path):
    chart = hostile.chart(EXPERIMENT, "chance", arm=QUOTED, by="date", conjugate=True)
    assert not any(tag in json.dumps(chart.to_dict()) for tag in ("</", "<!--", "<script"))

    output = tmp_path / "lift.svg"
    assert hostile.command("report", EXPERIMENT, "--arm", QUOTED, "-o", str(output)).exit_code == 0
    texts = list(ElementTree.parse(output).getroot().itertext())
    assert any(text.startswith(f"{EXPERIMENT} · Lift in {METRIC}: {QUOTED}") for text in texts)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "liftwatch.toml"], "must end in .html"),
        (["-o", "nowhere/report.html"], "no folder"),
        (["--conjugate"], "choose one chart"),
        (["-o", "a.png"], "shows one experiment"),
        (["later", "-o", "a.png"], "nothing to chart"),
        (["untimed", "-o", "a.png", "--by", "date"], "no time column"),
        (["untimed", "-o", "a.png", "--metric", "nett"], 'Did you mean "net"'),
        (["untimed", "-o", "a.png", "--arm", "A"], 'no treatment "A"'),
    ],
)
def test_mistakes_write_nothing(hostile, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    result = hostile.command("report", *arguments)
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.stderr


def test_an_unknown_chart_is_named(hostile):
    with pytest.raises(LiftwatchError, match='Did you mean "risk"'):
        hostile.chart("untimed", "risks")


def test_wild_first_looks_do_not_flatten_the_axis():
    naive = [9.0, -0.9, 0.3, 0.1]
    looks = {"units": [100, 200, 500, 1000], "naive": naive, "shrunk": [0.0, 0.0, 0.02, 0.05]}
    for name in ("naive", "shrunk"):
        looks |= {f"{name}_low": [None] * 3 + [-0.05], f"{name}_high": [None] * 3 + [0.2]}
    low, high = lift_range(looks)
    assert -0.6 < low < -0.05
    assert 0.3 < high < 0.7
