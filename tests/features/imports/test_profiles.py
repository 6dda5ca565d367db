"""Tools' profiles on made-up records, for what the real files lack."""

import json
from datetime import UTC, datetime

import pytest

from crowdtrace.core.errors import CrowdtraceError, InputError
from crowdtrace.features.imports.options import GraphOptions
from crowdtrace.features.imports.stages import GRAPH
from tests.features.imports.importing import run_import
from tests.support import cli, planned, query

TWITTER = "Tue Mar 05 09:15:00 +0000 2024"
ISO = "2024-03-05T09:15:00Z"
YOUTUBE = "channelId,channelTitle,videoId,publishedAt,videoTitle,videoDescription,tags,caption,likeCount\n"
CROWDTANGLE = "Facebook Id,Post Created,Type,Total Interactions,Likes,URL,Message,Link\n"


def as_lines(*records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def tweet(number, user, text, **more):
    author = {"id_str": str(user), "screen_name": f"user{user}"}
    return {"id_str": str(number), "created_at": TWITTER, "user": author, "full_text": text, **more}


def status(number, acct, **more):
    account = {"acct": acct, "url": f"https://{acct.partition('@')[2] or 'home.example'}/@x"}
    return {
        "id": str(number),
        "created_at": ISO,
        "visibility": "public",
        "content": "<p>hi</p>",
        "account": account,
        **more,
    }


def column(result, table, *names):
    return [tuple(row[name] for name in names) for row in result.rows(table, ", ".join(names))]


def test_a_retweet_is_a_repost_and_brings_the_newest_counts_of_its_original(staged):
    def copy(likes):
        return tweet(900, 7, "R&amp;D &amp;lt; ?a&copy=1", favorite_count=likes)

    records = [
        {**copy(0), "timestamp_ms": "1709630100000", "source": "web"},
        tweet(1, 4, "RT @user7: R…", retweeted_status=copy(9), timestamp_ms="1709630300000"),
        tweet(2, 5, "RT @user7: R…", retweeted_status=copy(3), timestamp_ms="1709630200000"),
        tweet(3, 5, "RT @user7: R…", retweeted_status={"id_str": "901"}),
        tweet(4, 5, "odd", entities=7),
        {"limit": {"track": 5}},
    ]
    result = staged(as_lines(*records), "stream.txt")
    assert result.values("account_id", "post_id", "text", "like_count") == [
        ("7", "900", "R&D &lt; ?a&copy=1", 9)
    ]
    assert json.loads(result.values("attributes")[0])["source"] == "web"
    assert column(result, "reposts", "account_id", "post_id", "user_id") == [
        ("7", "900", "4"),
        ("7", "900", "5"),
    ]
    assert result.dropped() == {
        "a notice of the stream": 1,
        "a repost whose original the file does not name": 1,
        "set aside: unexpected structure": 1,
    }


def test_the_user_overrules_a_profile(staged):
    record = as_lines(tweet(1, 4, "words", favorite_count=1, extra={"hearts": 8}))
    result = staged(record, "a.json", columns={"like_count": "extra.hearts", "text": ""}, platform="x")
    assert result.values("platform", "like_count", "text") == [("x", 8, None)]
    assert "words" not in result.values("attributes")[0]
    with pytest.raises(InputError, match=r"no such columns.*extra\.hearts"):
        staged(record, "a.json", columns={"like_count": "hearts"})
    table = f"{YOUTUBE}c,C,v,{ISO},Title,Words,,false,1"
    assert staged(table, columns={"text": "videoDescription"}).values("text") == ["Words"]
    assert staged(table, by_names=True).values("platform") == ["unknown"]


def test_a_retweet_without_its_original_in_twarc_csv_is_only_a_repost(staged):
    table = "id,author_id,referenced_tweets.retweeted.id,retweeted_user_id,created_at,text\n"
    result = staged(f"{table}1,4,1440713161355583489,7,{ISO},RT @seven: cut…")
    assert result.rows() == []
    assert column(result, "reposts", "account_id", "user_id", "repost_id") == [("7", "4", "1")]


def test_youtube_has_its_title_and_description(staged):
    result = staged(f'{YOUTUBE}c,C,v,{ISO},Rede,See https://www.taz.de/a. #Wahl,"two words,b",false,1')
    assert result.values("platform", "text") == [("youtube", "Rede\n\nSee https://www.taz.de/a. #Wahl")]
    assert column(result, "post_links", "url", "domain") == [("https://www.taz.de/a", "taz.de")]
    assert column(result, "post_tags", "tag") == [("b",), ("two words",), ("wahl",)]


def crowdtangle(*zones):
    row = "9,2018-01-05 18:00:00 {},Link,1,1,https://facebook.com/9/posts/{},Hi,https://a.example/x\n"
    return CROWDTANGLE + "".join(row.format(zone, number) for number, zone in enumerate(zones))


@pytest.mark.parametrize(("name", "zone", "hour"), [("BRST", "America/Sao_Paulo", 20), ("BRT", "-03:00", 21)])
def test_the_timezone_settles_an_unknown_abbreviation(staged, name, zone, hour):
    result = staged(crowdtangle(name), timezone=zone)
    assert result.values("created_at") == [datetime(2018, 1, 5, hour, tzinfo=UTC)]
    assert column(result, "post_links", "url") == [("https://a.example/x",)]


@pytest.mark.parametrize(
    ("names", "zone"), [(["BRT"], None), (["IST"], "America/New_York"), (["BRT", "IST"], "America/Sao_Paulo")]
)
def test_an_abbreviation_that_the_timezone_cannot_stand_for_is_refused(staged, names, zone):
    with pytest.raises(InputError, match="--timezone"):
        staged(crowdtangle(*names), timezone=zone)


def test_mastodon_goes_through_the_connector(staged):
    shy = status(3, "shy")
    shy["account"]["noindex"] = True
    poll = {"options": [{"title": "ferry", "votes_count": 2}]}
    records = [
        status(1, "far@far.example", poll=poll),
        status(2, "ana", reblog=status(9, "bo")),
        shy,
        status(4, "ana", visibility="private"),
    ]
    result = staged(json.dumps(records), "a.json")
    assert result.values("account_id", "post_id", "text") == [
        ("far@far.example", "home.example/1", "hi"),
        ("bo@home.example", "home.example/9", "hi"),
    ]
    assert column(result, "reposts", "post_id", "user_id") == [("home.example/9", "ana@home.example")]
    assert column(result, "post_media", "alt_text", "vote_count") == [("ferry", 2)]
    assert (sum(result.dropped().values()), result.set_aside()) == (2, [])
    with pytest.raises(InputError, match="--server"):
        staged(as_lines(records[0]), "a.json")
    assert staged(as_lines(records[0]), "a.json", server="https://M.example/").values("post_id") == [
        "m.example/1"
    ]


def test_an_unknown_table_keeps_its_other_columns_but_not_what_is_left_out(staged):
    result = staged(f"id,date,text,party,party,\n1,{ISO},secret,A,B,x", columns={"text": ""})
    assert json.loads(result.values("attributes")[0]) == {
        "party": "A",
        "party (column 5)": "B",
        "(column 6)": "x",
    }
    record = {"id": 1, "date": ISO, "user": {"screen_name": "a", "age": 3}, "from": {"id": 5}, "seen": [1]}
    [attributes] = staged(as_lines(record), "a.jsonl").values("attributes")
    assert json.loads(attributes) == {"user": {"age": 3}, "seen": [1]}
    assert staged(f"id,date\n1,{ISO}").values("attributes") == [None]


def test_a_file_says_when_it_was_collected(staged):
    result = staged(f"id,date,collection_time\n1,{ISO},2024-04-01T10:00:00", timezone="+02:00")
    assert result.values("observed_at") == [datetime(2024, 4, 1, 8, tzinfo=UTC)]


def test_a_known_tools_file_without_text_is_held_until_the_user_says_so(home, tmp_path):
    (file := tmp_path / "videos.csv").write_text(f"{YOUTUBE}c,C,v,{ISO},,,,false,1")
    with pytest.raises(CrowdtraceError, match=r"(?s)is held.*--column text=.*text_present"):
        run_import(home, "posts", file)
    run_import(home, "posts", file, columns={"text": ""})
    assert query(home, "SELECT like_count FROM posts") == [(1,)]


def test_a_preview_shows_the_mapping_and_stores_nothing(home, tmp_path):
    (file := tmp_path / "a.json").write_text(
        as_lines(tweet(1, 4, "RT", retweeted_status=tweet(9, 7, "\x1b[2Jhi")))
    )
    shown = " ".join(cli(home, "import", "posts", file, "--preview").stdout.split())
    for said in (
        "Tool: Twitter API v1.1",
        "like_count favorite_count",
        "twitter 7 9",
        "and 1 repost, from 1 row",
    ):
        assert said in shown
    assert "\x1b" not in shown
    assert not home.store_file.exists()
    assert not list(home.path.glob("staging/[a-z]*"))


@pytest.mark.parametrize("matrix", ["0,1,1\n1,0,1\n0,0,0", "0 2.5 1\n3 0 1\n4 2 0", ",0,1\n0,0,1\n1,1,0"])
def test_an_adjacency_matrix_is_no_edge_list(home, tmp_path, matrix):
    (file := tmp_path / "matrix.csv").write_text(matrix)
    with pytest.raises(InputError, match="adjacency matrix"):
        planned(home, GRAPH, GraphOptions(path=file))
    file.write_text("source,target,weight\n0,1,1\n1,0,1")
    assert planned(home, GRAPH, GraphOptions(path=file))
