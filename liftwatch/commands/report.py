from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain, progress

_PAGES, _IMAGES = (".html", ".htm"), (".png", ".svg", ".pdf")


@click.command()
@click.argument("experiment", required=False)
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    default="liftwatch-report.html",
    metavar="FILE",
    help="The report (default: liftwatch-report.html), or one chart as .png, .svg or .pdf.",
)
@click.option(
    "--chart",
    "kind",
    type=click.Choice(["lift", "risk", "chance"]),
    help="For an image: which chart (default: lift).",
)
@click.option("--metric", metavar="NAME", help="For an image (default: the primary metric).")
@click.option("--arm", metavar="NAME", help="For an image (default: the leading treatment).")
@click.option("--by", type=click.Choice(["units", "date"]), help="For an image (default: units).")
@click.option("--conjugate", is_flag=True, help="For an image: add the conjugate estimate.")
@project_option
def report(experiment: str | None, output: Path, folder: Path, **options: Any) -> None:
    """Write the verdicts and charts as one HTML file that needs no network.

    \b
    Examples:
      liftwatch report
      liftwatch report checkout --output checkout.html
      liftwatch report checkout --output lift.png --metric revenue --by date
    """
    suffix = output.suffix.lower()
    options = {name: value for name, value in options.items() if value}
    if suffix not in (*_PAGES, *_IMAGES):
        raise UsageError(f"--output must end in .html, .png, .svg or .pdf, not {output.name!r}.")
    if not output.parent.is_dir():
        raise UsageError(f"--output: there is no folder {output.parent}. Make it first.")
    if options and suffix in _PAGES:
        raise UsageError(
            "--chart, --metric, --arm, --by and --conjugate choose one chart, so give an --output "
            "that ends in .png, .svg or .pdf. The HTML report has controls for them all."
        )
    with progress("Drawing"):
        if suffix in _PAGES:
            from liftwatch.report.page import write_page

            write_page(folder, experiment, output)
        else:
            from liftwatch.report.charts import chart

            drawn = chart(folder, experiment, **options)
            form: Any = suffix.removeprefix(".")
            drawn.save(output, format=form, scale_factor=2 if suffix == ".png" else 1)
    click.echo(plain(f"Wrote {output}"))
