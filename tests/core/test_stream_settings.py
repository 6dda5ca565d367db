import pytest
from pydantic import ValidationError

from crowdtrace.core.setting_types import FIREHOSE, JETSTREAM
from crowdtrace.core.settings import PUBLIC_STREAM, Source

OWN = "http://127.0.0.1:9"
OWN_STREAM = f"ws://127.0.0.1:9{FIREHOSE}"


@pytest.mark.parametrize(
    ("settings", "stream"),
    [
        ({}, PUBLIC_STREAM),
        ({"base_url": OWN}, None),
        ({"base_url": OWN, "stream_url": ""}, None),
        ({"base_url": OWN, "stream_url": f" {OWN_STREAM}/"}, OWN_STREAM),
        ({"stream_url": "Off"}, None),
        ({"stream_url": False}, None),
        ({"platform": "mastodon"}, None),
    ],
)
def test_only_a_source_on_blueskys_own_server_gets_the_public_stream(settings, stream):
    assert Source(name="a", **settings).stream == stream


def test_topics_are_read_as_typed_and_watched():
    source = Source(name="a", topics=["＃Ferry", " harbour \t bridge", 1989], languages="DE, pt_BR")
    assert source.topics == ["#Ferry", "harbour bridge", "1989"]
    assert (source.languages, source.watch) == (["de", "pt-br"], True)
    assert not Source(name="a", topics="ferry", watch=False).watch


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"topics": [None]}, "put a hashtag in quotes"),
        ({"topics": ["#"]}, "needs a word"),
        ({"topics": "#ferry, #bridge"}, "not one hashtag"),
        ({"topics": ["a"], "languages": ["German"]}, "not a language's code"),
        ({"languages": ["de"]}, "among the posts of `topics`"),
        ({"topics": ["a"], "base_url": OWN}, "read from a stream"),
        ({"topics": ["a"], "stream_url": "off"}, "read from a stream"),
        ({"topics": ["#a"], "platform": "mastodon"}, "as `base_url`"),
        ({"topics": ["a"], "platform": "mastodon", "base_url": OWN}, "only by hashtag"),
        ({"topics": ["#a"], "platform": "weibo"}, "only on Bluesky and Mastodon"),
        ({"stream_url": OWN_STREAM, "platform": "mastodon"}, "only Bluesky has a stream"),
        ({"stream_url": "ws://127.0.0.1:9/subscribe"}, "version 1"),
        ({"stream_url": f"{OWN}{JETSTREAM}"}, "is not wss://HOST"),
        ({"stream_url": f"{OWN_STREAM}?cursor=0"}, "no password, token or query"),
    ],
)
def test_settings_that_cannot_work_name_their_cause(settings, message):
    with pytest.raises(ValidationError, match=message):
        Source(name="a", **settings)


@pytest.mark.parametrize("watch", [False, True])
def test_a_source_with_topics_reads_back_from_its_short_form(watch):
    source = Source(name="harbour", topics=["ferry"], watch=watch)
    assert Source.model_validate_json(source.model_dump_json(exclude_defaults=True)).watch is watch
