from pathlib import Path
from typing import Any

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import IMAGES, output_file, project_option, save_picture
from liftwatch.terminal import plain, progress


@click.command()
@click.argument("experiment", required=False)
@click.option(
    "--output",
    "-o",
    type=output_file(".html", ".htm", *IMAGES),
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
    options = {name: value for name, value in options.items() if value}
    is_page = output.suffix.lower() not in IMAGES
    if options and is_page:
        raise UsageError(
            "--chart, --metric, --arm, --by and --conjugate choose one chart, so give an --output "
            "that ends in .png, .svg or .pdf. The HTML report has controls for them all."
        )
    with progress("Drawing"):
        if is_page:
            from liftwatch.report.page import write_page

            write_page(folder, experiment, output)
        else:
            from liftwatch.report.charts import chart

            save_picture(chart(folder, experiment, **options), output)
    click.echo(plain(f"Wrote {output}"))
