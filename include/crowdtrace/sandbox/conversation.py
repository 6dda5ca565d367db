"""Links, hashtags, mentions, quotes and reposts among accounts that already have a history."""

import random
from collections.abc import Sequence
from datetime import datetime, timedelta

from crowdtrace.sandbox.world import Person, World

# The .example domains are reserved, so no link leads anywhere.
_SITES = ("harbour-gazette.example", "town-council.example", "valley-post.example", "open-budget.example")
_TAGS = ("harbourplan", "towncouncil", "busfares", "nightmarket", "floods")
_REMARKS = ("This is worth reading.", "We see it differently.", "Our members asked about this.")
_QUOTES, _REPOSTS = 5, 20


def add_conversation(
    world: World, publishers: Sequence[Person], amplifiers: Sequence[Person], until: datetime
) -> None:
    """The `amplifiers` quote and repost what the `publishers` wrote before `until`."""
    rng = random.Random(0)
    everyone = list(dict.fromkeys([*publishers, *amplifiers]))

    def favourites(options: Sequence[str], chance: float) -> list[str]:
        """One or none. Earlier options are commoner, so that rankings have a top."""
        return rng.choices(options, range(len(options), 0, -1)) if rng.random() < chance else []

    for account in everyone:
        others = [other for other in everyone if other is not account]
        for number, post in enumerate(account.posts):
            links = [f"https://{site}/stories/{number}" for site in favourites(_SITES, 0.35)]
            mentions = [rng.choice(others)] if rng.random() < 0.15 else []
            post.write(post.text, links, favourites(_TAGS, 0.4), mentions).language = "en"
    originals = [post for account in publishers for post in account.posts if post.created_at < until]
    for account in amplifiers:
        by_others = [post for post in originals if post.author is not account]
        drawn = rng.choices(by_others, [len(post.likes) + 1 for post in by_others], k=_QUOTES + _REPOSTS)
        for number, original in enumerate(dict.fromkeys(drawn)):
            at = min(original.created_at + timedelta(minutes=rng.randint(5, 600)), until).replace(
                microsecond=0
            )
            if number < _QUOTES:
                world.quote(account, f"[Simulated] {rng.choice(_REMARKS)}", at, original).language = "en"
            else:
                world.repost(account, original, at)
