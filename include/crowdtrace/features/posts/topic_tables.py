"""The tables of topics: which posts they brought in, and how far each hashtag's timeline has been read."""

from dataclasses import replace

from crowdtrace.features.posts.tables import PLATFORM, POST, POST_KEY, PROBLEM, SOURCE
from crowdtrace.store.tables import OBSERVED, Erase, Table, given_time, plain, pseudonymous, unshared

TOPIC_TABLES = (
    Table(
        "topic_posts",
        "A post that has one of a source's topics.",
        ("source", *POST_KEY, "topic"),
        "row",
        old_stays="old.post_id IS NOT NULL",
    ).of(
        SOURCE,
        *POST,
        # A topic may be a person's name.
        pseudonymous("topic", "The topic, as the settings spell it.", Erase.KEEP),
        replace(
            plain(
                "forgotten_at", "When its words were last taken out of the store, as its author deleted it."
            ),
            is_derived=True,
        ),
        *OBSERVED,
    ),
    Table(
        "tag_walks",
        "A walk down a hashtag's timeline.",
        ("source", "platform", "walk_id"),
        "row",
        schema="internal",
    ).of(
        SOURCE,
        PLATFORM,
        plain("walk_id", "A random id for the walk."),
        unshared("tag", "The topic, as the settings spell it.", Erase.KEEP),
        given_time("since", "How far back it is to read."),
        plain("until", "The time at which it begins."),
        unshared("cursor", "Where the next page begins.", Erase.KEEP),
        plain("finished", "Whether it has read as far as it was to."),
        PROBLEM,
        *OBSERVED,
    ),
)
