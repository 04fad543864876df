import json

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of the project file, for editors.

    \b
    Example:
      liftwatch schema > liftwatch.schema.json
    """
    from liftwatch.storage.settings.project_file import json_schema

    click.echo(json.dumps(json_schema(), indent=2))
