"""The form of a source. It has a field for each setting, so a new setting needs nothing here."""

from crowdtrace.core.settings import Source
from crowdtrace.features.sources.inputs import Input, Values, as_text, input_for
from crowdtrace.platforms.registry import CONNECTORS

_FORMS = " ".join(f"On {c.capabilities.title}, {c.capabilities.account_forms}." for c in CONNECTORS.values())
_WORDING: dict[str, dict[str, object]] = {
    "name": {"hint": "How runs and pages refer to it, such as newsrooms. It cannot be changed later."},
    "platform": {"hint": "", "choices": {name: c.capabilities.title for name, c in CONNECTORS.items()}},
    "accounts": {
        "label": "Accounts and lists",
        "hint": f"One on each line. {_FORMS} A Bluesky list or starter pack stands for its members.",
    },
    "topics": {
        "hint": "Words, phrases or hashtags, one on each line. Anyone’s posts that have one are kept. "
        "Mastodon takes only hashtags. The watch collects them, so giving topics switches it on."
    },
    "languages": {
        "kind": "text",
        "label": "Languages of topic posts",
        "hint": "Such as de, en. Blank is all.",
    },
    "base_url": {
        "label": "Server",
        "hint": "Leave it blank for the public one. On Mastodon, a token or a topic needs it, as in "
        "https://mastodon.social.",
    },
    "token_connection": {
        "label": "Airflow Connection",
        "hint": "It holds the token, as its password. Pasting a token fills this in. Blank is no token.",
    },
    "requests_per_day": {"hint": "The cap on all runs together, per UTC day. Blank is no cap."},
    "harvest": {"label": "Harvest every day", "hint": "Lists the posts with their counts, which is cheap."},
    "crawl": {"label": "Crawl every day", "hint": "Fetches the likes and comments of the best posts."},
    "watch": {
        "label": "Watch for deletions",
        "hint": "It begins when you save, and polls every few minutes.",
    },
    "budget_of": {
        "label": "Share the budget of",
        "hint": "Another source, whose daily cap then holds for both.",
    },
    "rank_by": {"hint": "The order in which posts are crawled."},
    "stream_url": {"label": "Stream"},
    "plc_url": {"label": "DID directory"},
    "max_image_mb": {"label": "Largest image in MB"},
}
# Nobody may type these. One could read any file of the server, and the other any of its variables.
KEPT = ("accounts_file", "token_env")
INPUTS: dict[str, Input] = {
    name: input_for(name, declared, **_WORDING.get(name, {}))
    for name, declared in Source.model_fields.items()
    if name not in (*KEPT, "paused")
}
FIELDS = (*INPUTS, *KEPT)


def values_of(source: Source) -> Values:
    """A number at its default is blank, and the field's placeholder shows it."""
    values = {name: as_text(name, getattr(source, name)) for name in FIELDS}
    values["languages"] = ", ".join(source.languages)
    return {
        name: "" if name in INPUTS and INPUTS[name].placeholder == text else text
        for name, text in values.items()
    }


def first_values() -> Values:
    return {**values_of(Source(name="new", requests_per_day=5000)), "name": ""}
