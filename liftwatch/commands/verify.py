import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from liftwatch.commands._options import project_option
from liftwatch.terminal import plain, progress, table

if TYPE_CHECKING:
    from liftwatch.flows.verify import Verification


@click.command()
@click.argument("experiment")
@click.option(
    "--look",
    "looks",
    type=int,
    multiple=True,
    help="A look to sample; may be repeated (default: the first, an early one and the open one).",
)
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), default=0, help="For the sampler.")
@project_option
def verify(experiment: str, looks: tuple[int, ...], seed: int, folder: Path) -> None:
    """Audit the stored looks against a rebuild and against NumPyro.

    Changes nothing, and exits 1 on disagreement.

    \b
    Examples:
      liftwatch verify checkout
      liftwatch verify checkout --look 3 --look 20
    """
    from liftwatch.flows import verify as verifying

    # Has XLA compile the sampler's loops whole, which makes them several times as fast.
    os.environ.setdefault(
        "XLA_FLAGS", "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
    )
    with progress("Sampling"):
        found = verifying.verify(folder, experiment, looks, seed)
    _print_rebuild(found)
    _print_audits(found)
    if not found.agrees:
        again = plain(f"`liftwatch rerun {experiment}` rebuilds them.")
        click.echo(f"\nThe stored looks could not be confirmed. {again}")
        raise click.exceptions.Exit(1)
    click.echo("\nEverything that was checked agrees.")


def _print_rebuild(found: "Verification") -> None:
    if found.disagreements is None:
        click.echo("No rebuild: rows have been replaced, reread or erased since these looks.")
    elif found.disagreements:
        click.echo("A rebuild from the stored events DISAGREES:")
        click.echo("\n".join(f"  {plain(line)}" for line in found.disagreements))
    else:
        click.echo(f"A rebuild from the stored events agrees at all {found.looks:,} looks.")


def _print_audits(found: "Verification") -> None:
    header = ["metric", "look", "values", "R-hat", "effective draws", "divergences", "NUTS"]
    rows = [
        [
            metric,
            str(look),
            str(len(audit.checks)),
            f"{audit.r_hat:.3f}",
            f"{audit.effective_draws:,.0f}",
            str(audit.divergences),
            "agrees" if audit.agrees else "DISAGREES" if audit.converged else "DID NOT CONVERGE",
        ]
        for (metric, look), audit in found.audits.items()
    ]
    click.echo("\n" + table(header, rows))
    for (metric, look), audit in found.audits.items():
        for check in audit.checks:
            if not check.agrees:
                where = f"{metric}, look {look}, arm {found.design.arms[check.arm]}"
                values = f"{check.stored:.6g}; NUTS gives {check.sampled:.6g} ± {check.error:.2g}"
                click.echo(plain(f"  {where}: {check.column} is {values}"))
