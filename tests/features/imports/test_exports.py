"""Other tools' real files, imported with no options, against an independent reading."""

import csv
import gzip
import html
import json
import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import lxml.html
import pytest

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.pipeline.batch import Batch
from crowdtrace.pipeline.runner import decide
from tests.features.imports.importing import run_import
from tests.support import query

pytestmark = pytest.mark.slow

FIELDS = "created_at, text, like_count, comment_count, repost_count, reply_to_id, quoted_id"


class Expected:
    """A post's own record counts before a copy of it in another, and the first of equals does."""

    def __init__(self):
        self.own, self.copies, self.reposts = {}, {}, set()

    def add(self, account, post_id, at, text, counts, reply=None, quote=None, copy=False, **parts):
        numbers = [None if count in (None, "") else int(count) for count in counts]
        row = (moment(at), text or None, *numbers, reply or None, quote or None)
        (self.copies if copy else self.own).setdefault((str(account), str(post_id)), (row, parts))

    def repost(self, account, post_id, user, at):
        self.reposts.add((account, post_id, user, moment(at)))

    @property
    def posts(self):
        return {**self.copies, **self.own}


def moment(value):
    if re.fullmatch(r"[\d.]+", str(value)):
        return datetime.fromtimestamp(float(value), UTC)
    found = datetime.fromisoformat(value) if value[0].isdigit() else parsedate_to_datetime(value)
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def content(file):
    return gzip.decompress(file.read_bytes()).decode()


def lines(file):
    return [json.loads(line) for line in content(file).split("\n") if line]


def table(file):
    with gzip.open(file, "rt", encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def split(cell, mark):
    return cell.split(mark) if cell else []


def add_v1(out, tweet, account, text, copy):
    entities = tweet.get("extended_tweet", tweet)["entities"]
    out.add(
        *(account, tweet["id_str"], tweet["created_at"], html.unescape(text)),
        (tweet["favorite_count"], tweet["reply_count"], tweet["retweet_count"]),
        *(tweet.get("in_reply_to_status_id_str"), tweet.get("quoted_status_id_str"), copy),
        links=[url["expanded_url"] for url in entities.get("urls", [])],
        tags=[tag["text"] for tag in entities.get("hashtags", [])],
        mentions=[user["screen_name"] for user in entities.get("user_mentions", [])],
    )


def twitter_v1(file, out):
    def add(tweet, copy):
        text = tweet["extended_tweet"]["full_text"] if tweet["truncated"] else tweet["text"]
        add_v1(out, tweet, tweet["user"]["id_str"], text, copy)
        if "quoted_status" in tweet:
            add(tweet["quoted_status"], True)

    for tweet in map(json.loads, content(file).split("\n")[:6]):
        if original := tweet.get("retweeted_status"):
            author = original["user"]["id_str"]
            out.repost(author, original["id_str"], tweet["user"]["id_str"], tweet["created_at"])
        add(original or tweet, bool(original))


def zeeschuimer_x(file, out):
    def add(tweet, copy):
        legacy = tweet["legacy"]
        note = tweet.get("note_tweet", {}).get("note_tweet_results", {}).get("result")
        whole = {**legacy, "entities": note["entity_set"]} if note else legacy
        add_v1(out, whole, legacy["user_id_str"], note["text"] if note else legacy["full_text"], copy)

    for item in sorted(lines(file), key=lambda item: -item["timestamp_collected"]):
        add(item["data"], False)
        if quoted := item["data"].get("quoted_status_result", {}).get("result"):
            add(quoted.get("tweet", quoted), True)


def twarc2(tweets, out, find):
    def add(tweet, copy):
        referenced = {each["type"]: each["id"] for each in tweet.get("referenced_tweets", [])}
        counts, entities = tweet["public_metrics"], tweet.get("entities", {})
        out.add(
            *(tweet["author_id"], tweet["id"], tweet["created_at"], html.unescape(tweet["text"])),
            (counts["like_count"], counts["reply_count"], counts["retweet_count"]),
            *(referenced.get("replied_to"), referenced.get("quoted"), copy),
            links=[url["expanded_url"] for url in entities.get("urls", [])],
            tags=[tag["tag"] for tag in entities.get("hashtags", [])],
            mentions=[user["username"] for user in entities.get("mentions", [])],
        )

    for tweet in tweets:
        referenced = {each["type"]: find(each) for each in tweet.get("referenced_tweets", [])}
        original = referenced.get("retweeted")
        add(original or tweet, bool(original))
        if original:
            out.repost(original["author_id"], original["id"], tweet["author_id"], tweet["created_at"])
        for each in (original or tweet).get("referenced_tweets", []):
            if each["type"] == "quoted" and "text" in find(each):
                add(find(each), True)


def twarc2_flat(file, out):
    twarc2(lines(file), out, lambda reference: reference)


def twarc2_pages(file, out):
    [page] = lines(file)
    included = {tweet["id"]: tweet for tweet in page["includes"]["tweets"]}
    twarc2(page["data"], out, lambda reference: included.get(reference["id"], {}))


def twarc_csv(file, out):
    # The table was made from this page, which has the times of the originals.
    [page] = lines(file.with_name("twarc2-pages.jsonl.gz"))
    times = {tweet["id"]: tweet["created_at"] for tweet in page["includes"]["tweets"]}
    for row in table(file):
        original = row["referenced_tweets.retweeted.id"]
        if original:
            out.repost(row["retweeted_user_id"], original, row["author_id"], row["created_at"])
        out.add(
            row["retweeted_user_id"] or row["author_id"],
            original or row["id"],
            times[original] if original else row["created_at"],
            html.unescape(row["text"].replace("\\n", "\n")),
            [row[f"public_metrics.{kind}_count"] for kind in ("like", "reply", "retweet")],
            *(row["referenced_tweets.replied_to.id"], row["referenced_tweets.quoted.id"], bool(original)),
            links=json.loads(row["entities.urls"] or "[]"),
            tags=[tag[1:] for tag in json.loads(row["entities.hashtags"] or "[]")],
            mentions=[name[1:] for name in json.loads(row["entities.mentions"] or "[]")],
        )


def minet_twitter(file, out):
    for row in table(file):
        if row["retweeted_id"]:
            out.repost(row["retweeted_user_id"], row["retweeted_id"], row["user_id"], row["timestamp_utc"])
            continue
        out.add(
            *(row["user_id"], row["id"], row["timestamp_utc"], row["text"]),
            *((row["like_count"], row["reply_count"], row["retweet_count"]), row["to_tweetid"]),
            row["quoted_id"],
            links=split(row["links"], "|"),
            tags=split(row["hashtags"], "|"),
            mentions=split(row["mentioned_names"], "|"),
        )


def minet_bluesky(file, out):
    # One post is dated in the year 0.
    for row in (row for row in table(file) if row["timestamp_utc"].isdigit()):
        if user := row["repost_by_user_did"]:
            out.repost(row["user_did"], row["uri"], user, row["repost_timestamp_utc"])
        out.add(
            *(row["user_did"], row["uri"], row["timestamp_utc"], row["original_text"]),
            (row["like_count"], row["reply_count"], row["repost_count"]),
            *(row["to_post_uri"], row["quoted_uri"], bool(user)),
            # One has a sentence in place of its host.
            links=[link for link in split(row["links"], "|") if not link.startswith("https://ASCII.jp")],
            tags=split(row["hashtags"], "|"),
            mentions=split(row["mentioned_user_handles"], "|"),
        )


def fourcat_x(file, out):
    for row in table(file):
        out.add(
            *(row["author_id"], row["id"], row["unix_timestamp"], html.unescape(row["body"])),
            (row["like_count"], row["reply_count"], row["retweet_count"]),
            quote=row["quote_tweet_id"],
            links=re.split(",(?=http)", row["urls"]) if row["urls"] else [],
            tags=split(row["hashtags"], ","),
            mentions=split(row["mentions"], ","),
        )


def fourcat_tiktok(file, out):
    for row in table(file):
        counts, tags = (row["likes"], row["comments"], row["shares"]), split(row["hashtags"], ",")
        out.add(row["author"], row["id"], row["unix_timestamp"], row["body"], counts, tags=tags)


def zeeschuimer_tiktok(file, out):
    for video in (item["data"] for item in lines(file)):
        out.add(
            *(video["author"]["uniqueId"], video["id"], video["createTime"], video["desc"]),
            [video["stats"][f"{kind}Count"] for kind in ("digg", "comment", "share")],
            tags=[mark["hashtagName"] for mark in video.get("textExtra", []) if mark["hashtagName"]],
        )


def tiktok_api(file, out):
    for video in json.loads(content(file))["data"]["videos"]:
        out.add(
            *(video["username"], video["id"], video["create_time"], video["video_description"]),
            [video.get(f"{kind}_count") for kind in ("like", "comment", "share")],
            tags=video["hashtag_names"],
        )


def reddit(file, out):
    def add(item, copy):
        words = [item["body"]] if "body" in item else [item["title"], item["selftext"]]
        text = "\n\n".join(part for part in words if part not in ("", "[deleted]", "[removed]"))
        out.add(
            *(
                f"r/{item['subreddit']}",
                ("t1_" if "body" in item else "t3_") + item["id"],
                item["created_utc"],
            ),
            re.sub(r"&(amp|lt|gt);", lambda found: html.unescape(found[0]), text).replace("\r\n", "\n"),
            (max(item["score"], 0), item.get("num_comments"), item.get("num_crossposts")),
            *(item.get("parent_id"), item.get("crosspost_parent"), copy),
        )

    for item in lines(file):
        add(item, False)
        for original in item.get("crosspost_parent_list", []):
            add(original, True)


def telegram(file, out):
    chat = json.loads(content(file))
    for message in (message for message in chat["messages"] if message["type"] == "message"):
        out.add(
            *(chat["id"], f"{chat['id']}/{message['id']}", message.get("date_unixtime") or message["date"]),
            *("".join(piece["text"] for piece in message["text_entities"]), [None] * 3),
            links=[piece["text"] for piece in message["text_entities"] if piece["type"] == "link"],
        )


def has_opted_out(actor):
    return "!no-unauthenticated" in [label["val"] for label in actor.get("labels", [])]


def bluesky(file, out):
    document = json.loads(content(file))
    for entry in document["feed"] if isinstance(document, dict) else document:
        view = entry.get("post", entry)
        record, author = view["record"], view["author"]
        if has_opted_out(author) or record["createdAt"] < "1":
            continue
        if (by := entry.get("reason", {}).get("by")) and not has_opted_out(by):
            out.repost(author["did"], view["uri"], by["did"], entry["reason"]["indexedAt"])
        quoted = record.get("embed", {}).get("record", {})
        quoted_id = quoted.get("record", quoted).get("uri", "")
        features = [feature for facet in record.get("facets", []) for feature in facet["features"]]
        out.add(
            *(author["did"], view["uri"], record["createdAt"], record["text"]),
            (view["likeCount"], view["replyCount"], view["repostCount"]),
            record.get("reply", {}).get("parent", {}).get("uri"),
            *(quoted_id if "/app.bsky.feed.post/" in quoted_id else None, bool(by)),
            tags=[
                feature["tag"]
                for feature in features
                if feature["$type"].endswith("#tag") and "tag" in feature
            ]
            + record.get("tags", []),
        )


def mastodon(file, out):
    for status in lines(file):
        user, _, server = status["account"]["acct"].lower().partition("@")
        page = lxml.html.fromstring(f"<div>{status['spoiler_text']}{status['content']}</div>")
        parent = status["in_reply_to_id"]
        out.add(
            *(
                f"{user}@{server or 'mastodon.social'}",
                f"mastodon.social/{status['id']}",
                status["created_at"],
            ),
            page.text_content(),
            (status["favourites_count"], status["replies_count"], status["reblogs_count"]),
            parent and f"mastodon.social/{parent}",
            tags=[tag["name"] for tag in status["tags"]],
        )


def words_only(row):
    """Mastodon's paragraphs become line breaks, and its mentions get their servers."""
    return (row[0], re.sub(r"\s|(@\w+)@[\w.-]+\w", r"\1", row[1] or "").lower(), *row[2:])


OPTED_OUT = "SELECT sum(records) FROM dropped_records WHERE reason LIKE '%opted out%'"
REPOSTS, POSTS = "SELECT count(*) FROM reposts", "SELECT count(*) FROM posts"
OWN = "SELECT count({}) FROM posts WHERE input_row IS NOT NULL"
# Each file's reading, and its published figures.
FILES = {
    "4cat-tiktok.csv": (fourcat_tiktok, {POSTS: 96}),
    "4cat-x.csv": (fourcat_x, {POSTS: 104}),
    "atproto-posts.json": (bluesky, {OPTED_OUT: 13}),
    "bskyr-authorfeed.json": (bluesky, {}),
    "minet-bluesky.csv": (minet_bluesky, {"SELECT count(*) FROM accounts": 108}),
    "minet-twitter.csv": (minet_twitter, {REPOSTS: 1}),
    "pushshift-comments.json": (reddit, {OWN.format("reply_to_id"): 27, OWN.format("author_id"): 22}),
    "pushshift-submissions.json": (reddit, {OWN.format("*"): 31}),
    "rtoot-stream.json": (mastodon, {POSTS: 48}),
    "telegram.json": (telegram, {POSTS: 6}),
    "tiktok-research-api.json": (tiktok_api, {POSTS: 27}),
    "twarc-csv.csv": (twarc_csv, {REPOSTS: 67, OWN.format("*"): 33}),
    "twarc2-flat.jsonl": (
        twarc2_flat,
        {REPOSTS: 47, OWN.format("*"): 53, OWN.format("reply_to_id"): 31, OWN.format("quoted_id"): 8},
    ),
    "twarc2-pages.jsonl": (twarc2_pages, {REPOSTS: 67}),
    "twitter-v1.json": (twitter_v1, {"SELECT count(*) FROM set_aside WHERE reason = 'not a JSON object'": 1}),
    "zeeschuimer-tiktok.ndjson": (zeeschuimer_tiktok, {POSTS: 96}),
    "zeeschuimer-x.ndjson": (zeeschuimer_x, {OWN.format("*"): 104}),
}


def test_every_file_has_a_reading(real_data):
    assert {file.stem for file in (real_data / "exports").iterdir()} == set(FILES)


@pytest.mark.parametrize("name", FILES)
def test_a_file_imports_as_it_reads(home, real_data, name):
    file, (read, figures), expected = real_data / "exports" / f"{name}.gz", FILES[name], Expected()
    read(file, expected)
    if read is twitter_v1:
        with pytest.raises(CrowdtraceError, match="lines_damaged"):
            run_import(home, "posts", file)
        assert query(home, POSTS) == [(0,)]
        decide(
            Batch(home, query(home, "SELECT batch_id FROM batches")[0][0]), "released", "test", "One line."
        )
    else:
        run_import(home, "posts", file)

    compared = words_only if read is mastodon else tuple
    posts = {
        row[:2]: compared(row[2:]) for row in query(home, f"SELECT account_id, post_id, {FIELDS} FROM posts")
    }
    assert posts == {key: compared(row) for key, (row, _) in expected.posts.items()}
    assert (
        set(query(home, "SELECT account_id, post_id, user_id, created_at FROM reposts")) == expected.reposts
    )
    for kind, column in (("links", "url"), ("tags", "tag"), ("mentions", "handle")):
        if all(kind in parts for _, parts in expected.posts.values()):
            spell = (lambda tag: tag.strip().replace("İ", "i").lower()) if kind == "tags" else str.strip
            listed = {
                (key[1], spell(item)) for key, (_, parts) in expected.posts.items() for item in parts[kind]
            }
            assert set(query(home, f"SELECT post_id, {column} FROM post_{kind}")) == listed
    assert {sql: query(home, sql)[0][0] for sql in figures} == figures


def test_the_same_tiktoks_from_two_tools_are_one_set(home, real_data):
    for name in ("zeeschuimer-tiktok.ndjson.gz", "4cat-tiktok.csv.gz"):
        run_import(home, "posts", real_data / "exports" / name)
    assert query(home, POSTS) == [(96,)]
