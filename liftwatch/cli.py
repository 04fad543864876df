"""The `liftwatch` command: finds the subcommand, and turns errors into messages."""

import atexit
import gc
import logging
import os
import pkgutil
import sys
from importlib import import_module
from typing import Any

import click

from liftwatch import commands
from liftwatch.analysis.errors import LiftwatchError, nearest
from liftwatch.terminal import plain


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _complain(f"{'Error: ' * (record.levelno >= logging.ERROR)}{record.getMessage()}")


_TO_STDERR = _StderrHandler(logging.WARNING)


def _complain(message: str) -> None:
    click.echo("\n".join(map(plain, message.split("\n"))), err=True)


class Commands(click.Group):
    """Each public module of `liftwatch.commands` holds the command of its name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(commands.__path__)
        return [module.name for module in modules if not module.name.startswith("_")]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        names = self.list_commands(ctx)
        if args[0] not in names and args[0].isalpha() and not ctx.resilient_parsing:
            ctx.fail(f'No such command "{args[0]}". {nearest(args[0], names)}')
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        logging.getLogger("liftwatch").addHandler(_TO_STDERR)
        try:
            return super().invoke(ctx)
        except (LiftwatchError, OSError) as error:
            if isinstance(error, BrokenPipeError):
                raise
            _complain(f"Error: {error}")
            ctx.exit(getattr(error, "exit_code", 1))


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="liftwatch", message="liftwatch %(version)s")
def main() -> None:
    """Watch running A/B tests, and hear when a choice has become low-risk.

    \b
    Examples:
      liftwatch demo                       see it work on simulated events
      liftwatch init visits.csv orders.csv draft a project file from your own
      liftwatch run && liftwatch status    take in what is new, read the verdicts
    """


def script() -> None:
    """`main` as a process of its own, which spends a tenth of a short run collecting garbage."""
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # on arrays this small, more only spin
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # its own reserves a gigabyte
    if "LIFTWATCH_MEMORY" not in os.environ:  # with far more, the kernel could run out of mappings
        os.environ.setdefault("DUCKDB_JE_MALLOC_CONF", "retain:false")  # or it keeps 3 GB reserved
    sys.setswitchinterval(0.0005)  # so that queries go on while a thread imports
    atexit.register(gc.freeze)
    main(prog_name="liftwatch")
