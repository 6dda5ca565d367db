"""Mastodon."""

from crowdtrace.platforms.naming import Naming

NAMING = Naming(server_paths=("@", "users/"), has_global_names=True, shows_leavers_as_suspended=True)
