"""Column names. The records are made up, in the shape of each tool's export."""

import json
from datetime import UTC, datetime

import pytest

from crowdtrace.core.errors import InputError

MOMENT = datetime(2021, 3, 4, 10, tzinfo=UTC)
ISO, SECONDS, TWITTER = "2021-03-04T10:00:00.000Z", 1614852000, "Thu Mar 04 10:00:00 +0000 2021"

TABLES = {
    "CrowdTangle": (
        "Page Name,User Name,Facebook Id,Page Created,Likes at Posting,Post Created,Post Created Date,"
        "Post Created Time,Total Interactions,Likes,Comments,Shares,Love,Wow,Haha,Sad,Angry,Care,URL,Message,"
        "Link,Description\nThe Page,page,9,2010-01-01 00:00:00,5000,2021-03-04 11:00:00 CET,2021-03-04,"
        "11:00:00,12,2,3,2,1,1,1,1,1,0,https://example.org/9/posts/1,hello,https://example.org,other",
        ("facebook", "9", "https://example.org/9/posts/1"),
    ),
    "Meta Content Library": (
        "id,creation_time,text,post_owner.id,post_owner.name,statistics.like_count,statistics.love_count,"
        f"statistics.reaction_count,statistics.comment_count\n1,{ISO},hello,9,The Page,5,2,7,3",
        ("facebook", "9", "1"),
    ),
    "Netvizz": (
        "post_id\tpost_message\tpost_published\tlikes_count_fb\tcomments_count_fb\treactions_count_fb\n"
        "9_1\thello\t2021-03-04T10:00:00+0000\t5\t3\t7",
        ("facebook", "9", "9_1"),
    ),
    "facebook-scraper": (
        "post_id,text,post_text,time,likes,comments,user_id,reactions,reaction_count\n"
        "1,hello,hello,2021-03-04 10:00:00,7,3,9,\"{'like': 7}\",",
        ("unknown", "9", "1"),
    ),
    "twarc-csv": (
        "id,conversation_id,author_id,created_at,text,public_metrics.like_count,public_metrics.reply_count,"
        "public_metrics.retweet_count,author.id,author.created_at,author.username,author.description\n"
        f"1,5,9,{ISO},hello,7,3,0,9,2010-01-01T00:00:00.000Z,someone,other",
        ("twitter", "9", "1"),
    ),
    "twint": (
        "id,date,time,timezone,user_id,username,tweet,replies_count,likes_count\n"
        "1,2021-03-04,15:30:00,+0530,9,x,hello,3,7",
        ("unknown", "9", "1"),
    ),
}
RECORDS = {
    "twarc": (
        {
            **{"id": 1, "id_str": "1", "created_at": TWITTER, "full_text": "hello", "favorite_count": 7},
            **{"reply_count": 3, "retweet_count": 0, "user": {"id": 9, "id_str": "9", "favourites_count": 1}},
            "quoted_status": {"id_str": "2", "favorite_count": 99},
        },
        ("twitter", "9", "1"),
    ),
    "Zeeschuimer on TikTok": (
        {
            **{"id": 55, "item_id": "1", "timestamp_collected": 1700000000000},
            "data": {
                **{"id": "1", "desc": "hello", "createTime": SECONDS, "author": {"id": "9", "uniqueId": "x"}},
                "stats": {"diggCount": 7, "commentCount": 3},
            },
        },
        ("tiktok", "x", "1"),
    ),
    "Zeeschuimer on X": (
        {
            "item_id": "1",
            "data": {
                "rest_id": "1",
                "legacy": {
                    **{"id_str": "1", "created_at": TWITTER, "full_text": "hello", "user_id_str": "9"},
                    **{"favorite_count": 7, "reply_count": 3, "retweet_count": 0},
                },
            },
        },
        ("twitter", "9", "1"),
    ),
    "Bluesky": (
        {
            "post": {
                **{"uri": "at://did:plc:a/app.bsky.feed.post/1", "likeCount": 7, "replyCount": 3},
                "author": {"did": "did:plc:a", "handle": "a.test", "createdAt": "2020-01-01T00:00:00Z"},
                **{"record": {"createdAt": ISO, "text": "hello"}, "indexedAt": "2022-01-01T00:00:00Z"},
            }
        },
        ("bluesky", "did:plc:a", "at://did:plc:a/app.bsky.feed.post/1"),
    ),
    "Mastodon": (
        {
            **{"id": "1", "uri": "https://example.org/1", "created_at": ISO, "content": "hello"},
            **{"favourites_count": 7, "replies_count": 3, "account": {"id": "9", "acct": "x"}},
        },
        ("mastodon", "9", "1"),
    ),
}


@pytest.mark.parametrize("tool", [*TABLES, *RECORDS])
def test_usual_exports_need_no_options(staged, tool):
    content, key = {**TABLES, **RECORDS}[tool]
    result = staged(content) if tool in TABLES else staged(json.dumps(content), "posts.ndjson")
    fields = ("platform", "account_id", "post_id", "created_at", "text", "like_count", "comment_count")
    assert result.values(*fields) == [(*key, MOMENT, "hello", 7, 3)]


def with_column(header, cells):
    return f"id,date,{header}\n" + "".join(f"{n},{ISO},{cell}\n" for n, cell in enumerate(cells))


def test_only_what_looks_like_a_language_is_one(staged):
    languages = ["de", "pt-BR", "zh-Hant-TW", "es_419", "und", "ENG", "English", "scots gaelic"]
    result = staged(with_column("lang", [*languages, " fr ", "n/a", "Ann", "Ask Ann Lee"]))
    assert result.values("language") == [*languages, "fr", None, None, None]
    assert json.loads(result.values("attributes")[-1]) == {"lang": "Ask Ann Lee"}
    assert "Left 2 cells out of `language`" in result.batch.seal.note


def test_a_column_of_names_gives_no_language(staged):
    result = staged(with_column("language", names := ["bob", "alice", "carol"]))
    assert result.values("language") == [None] * 3
    assert [json.loads(kept)["language"] for kept in result.values("attributes")] == names


def test_posts_of_two_platforms_may_share_an_id(staged):
    result = staged(f"id,date,platform\n1,{ISO},Forum A\n1,{ISO},Forum B\n")
    assert sorted(result.values("platform")) == ["forum a", "forum b"]


def test_long_and_short_tweets_both_keep_their_text(staged):
    short = {"id_str": "1", "created_at": TWITTER, "text": "short"}
    long = {**short, "id_str": "2", "text": "cut…", "extended_tweet": {"full_text": "the whole"}}
    assert staged(f"{json.dumps(short)}\n{json.dumps(long)}", "a.jsonl").values("text") == [
        "short",
        "the whole",
    ]


def test_a_time_column_replaces_the_midnight_that_pandas_adds(staged):
    assert staged("id,date,time\n1,2021-03-04 00:00:00,10:00").values("created_at") == [MOMENT]


def test_a_field_that_is_sometimes_an_object_is_still_read(staged):
    posts = [{"id": 1, "date": ISO, "likes": 4}, {"id": 2, "date": ISO, "likes": {"hidden": True}}]
    result = staged("\n".join(map(json.dumps, posts)), "a.jsonl")
    assert result.values("like_count") == [4]
    assert result.set_aside() == [("a.jsonl, line 2", "unreadable count (likes)")]


def test_a_lone_emotion_is_not_added_to_the_likes(staged):
    assert staged("id,date,likes,sad\n1,2021-03-04,7,1").values("like_count") == [7]


def test_the_user_can_name_any_column(staged):
    columns = {"post_id": "Nr", "created_at": "Datum", "like_count": "♥"}
    result = staged("Nr;Datum;♥;likes\n1;2021-03-04;7;99", columns=columns, name="me")
    assert result.values("account_id", "post_id", "like_count") == [("me", "1", 7)]


def test_the_name_is_the_account_only_where_the_file_has_none(staged):
    table = "page,id,date\nnews,1,2021-03-04\n,2,2021-03-04"
    assert staged(table, name="me").values("account_id") == ["news", "me"]
    assert staged("id,date\n1,2021-03-04", "newsroom.csv").values("account_id") == ["newsroom"]


@pytest.mark.parametrize(
    ("table", "columns", "message"),
    [
        ("key,date\n1,2021-03-04", {}, "--column post_id=HEADER. The columns are: key, date"),
        ("id,when\n1,2021-03-04", {}, "--column created_at=HEADER"),
        ("id,date,likes,favorites\n1,2021-03-04,1,2", {}, "both 'likes' and 'favorites' could be like_count"),
        ("id,date\n1,2021-03-04", {"like_count": "Hearts"}, "has no such columns"),
        ("id,date\n1,2021-03-04", {"hearts": "id"}, "the fields are post_id"),
    ],
)
def test_a_column_in_doubt_is_asked_for(staged, table, columns, message):
    with pytest.raises(InputError, match=message):
        staged(table, columns=columns)
