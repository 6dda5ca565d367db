"""What every command shares."""

import click

from crowdtrace._home import Home


def current_home() -> Home:
    return Home.find(click.get_current_context().find_root().params["home"])
