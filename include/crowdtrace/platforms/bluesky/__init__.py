"""Bluesky."""

from crowdtrace.platforms.naming import Naming

NAMING = Naming(
    hosts=("bsky.app", "bsky.social", "bsky.network"),
    has_global_names=True,
    id_schemes=("did",),
    post_schemes=("at",),
    handle_endings=(".bsky.social",),
    # For every handle that Bluesky cannot verify.
    placeholder_handles=("handle.invalid",),
)
