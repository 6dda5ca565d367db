"""`init` and `doctor`."""

from itertools import chain
from pathlib import Path

import click

from crowdtrace.cli.toolkit import current_home
from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.terminal import printable
from crowdtrace.core.text import counted


@click.command()
def init() -> None:
    """Write a commented crowdtrace.yaml."""
    file = current_home().settings_file
    if file.exists():
        click.echo(f"{file} is already there, and was left as it is.", err=True)
        return
    file.write_bytes((Path(__file__).parent / "example.yaml").read_bytes())
    click.echo(file)
    click.echo("Name your accounts in it, then run `crowdtrace doctor`.", err=True)


@click.command()
def doctor() -> None:
    """Check the settings, the store and each source. This costs one request per source."""
    from crowdtrace.cli.commands.damage_diagnosis import diagnose_damage
    from crowdtrace.cli.commands.diagnosis import diagnose

    home, problems = current_home(), 0
    for verdict, text in chain(diagnose_damage(home), diagnose(home)):
        click.echo(f"{verdict:<8} {printable(text)}")
        problems += verdict == "problem"
    if problems:
        raise CrowdtraceError(f"Found {counted(problems, 'problem')}; see above.")
