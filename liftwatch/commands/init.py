from pathlib import Path

import click

from liftwatch.analysis.errors import UsageError
from liftwatch.commands._options import project_option
from liftwatch.terminal import plain


@click.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@project_option
def init(files: tuple[str, ...], folder: Path) -> None:
    """Draft liftwatch.toml from your own files.

    Give the file that says who saw which arm, and any files of outcomes. Folders and globs work
    too. An existing project file is never overwritten.

    \b
    Examples:
      liftwatch init results.csv
      liftwatch init assignments/ orders.parquet
    """
    from liftwatch.init.draft import draft
    from liftwatch.storage import layout
    from liftwatch.storage.inspection.profiling import profiled
    from liftwatch.storage.sources.listing import find_files, natural_order

    target = layout.project_file(folder)
    if target.exists():
        raise UsageError(
            f"{target} exists already. Edit it, or name another folder with --project."
        )
    if missing := [name for name in files if not find_files(Path(), [name])]:
        raise UsageError(f"{missing[0]}: there is no such file, or no data file in it.")
    with profiled(sorted(find_files(Path(), files), key=natural_order)) as profiles:
        drafted = draft(folder, files, profiles)
    folder.mkdir(parents=True, exist_ok=True)
    with target.open("x", encoding="utf-8") as out:
        out.write(drafted.document.as_string())

    click.echo(f"Wrote {target}.")
    for heading, items in (("Guessed:", drafted.guessed), ("Check that:", drafted.to_check)):
        click.echo(f"\n{heading}")
        click.echo("\n".join(f"  - {plain(item)}" for item in dict.fromkeys(items)))
    click.echo("\nThen: liftwatch check, liftwatch run, liftwatch status, liftwatch report")
