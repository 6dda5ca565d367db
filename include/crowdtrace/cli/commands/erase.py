"""`erase`."""

import sys
from typing import TYPE_CHECKING

import click

from crowdtrace.cli.toolkit import current_home, print_rows
from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.core.terminal import printable
from crowdtrace.core.text import counted

if TYPE_CHECKING:
    from crowdtrace.maintenance.erase_preview import Preview
    from crowdtrace.store.erasure_register import Person

_COLUMNS = ["where", "rows removed", "of these, other people's", "rows cleared of mentions"]


@click.command()
@click.option("--platform", help="The platform of --user, such as bluesky.")
@click.option("--user", help="An id, a handle or a profile's address.")
@click.option("--name", help="Instead of a user: a person's name, as co-mentions have it.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(platform: str | None, user: str | None, name: str | None, yes: bool) -> None:
    """Remove a person from the store and all its copies, and keep them out of later runs.

    It shows what would go, and asks. If it is cut off, run it again.
    """
    from crowdtrace.maintenance import erase
    from crowdtrace.maintenance.erase_preview import find_person, out_of_reach, person_named, preview

    home = current_home()
    if name is not None and platform is None and user is None:
        person = person_named(home, name)
    elif name is None and platform is not None and user is not None:
        person = find_person(home, platform, user)
    else:
        raise InputError("Give --platform and --user, or else --name.")
    # An error in the settings must show before anything is erased.
    unreachable = list(out_of_reach(home, person))
    _show(person, name is None, preview(home, person))
    if not yes:
        _confirm()
    outcome = erase.erase(home, person)
    click.echo(
        f"Removed {counted(outcome.removed.total(), 'row')} from the store and "
        f"{counted(outcome.images, 'saved image')}. Staged batches cleaned: {outcome.batches:,}. "
        f"Backups and snapshots cleaned: {outcome.copies:,}. Later runs leave this person out."
    )
    if outcome.damaged:
        click.echo(
            f"Damaged files that were set aside cannot be cleaned, so all were removed: {outcome.damaged:,}."
        )
    click.echo("\n  - ".join(["Out of Crowdtrace's reach:", *map(printable, unreachable)]))
    if outcome.left:
        raise CrowdtraceError(
            "\n  - ".join(
                ["The erasure is not finished. Run the same command again after this:", *outcome.left]
            )
        )


def _show(person: "Person", is_user: bool, found: "Preview") -> None:
    known_as = f", also known as {', '.join(sorted(person.handles))}" if person.handles else ""
    where = f"on {person.platform}" if is_user else "in web archives"
    click.echo(printable(f"{', '.join(person.ids)} {where}{known_as}"))
    rows = [(place, *effect) for place, effect in (found.tables | found.batches).items()]
    if rows:
        print_rows(_COLUMNS, rows)
    elif found.erased_before:
        click.echo("This person was erased before. Every copy is gone over once more.")
    else:
        click.echo("Nothing in the store names this person. Check the spelling: it is what is kept out.")


def _confirm() -> None:
    try:
        agreed = click.confirm("Erase this person, also from the backups? It cannot be undone", err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        sys.exit("Nothing was erased. --yes erases without asking.")
