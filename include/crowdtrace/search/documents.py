"""A post or a comment as a tantivy document: the fields, how they are filled, and the queries that read them.

Splitting posts into words would miss matches in Chinese, Japanese and Thai, which have no spaces. So every
run of one, two and three characters is indexed, the last with its position, and a longer word is found as
the runs of three that cover it.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from tantivy import Document, FieldType, Index, Occur, Query, SchemaBuilder, TextAnalyzerBuilder, Tokenizer

from crowdtrace.core.folding import fold
from crowdtrace.core.time import Window
from crowdtrace.platforms.parts import links_in, tags_in
from crowdtrace.search.query import Term, host_of, tag_key

# Raise this with any change to what is indexed, or how. Existing indexes then rebuild themselves.
FORMAT = 5
GRAM = 3
ORDER_FIELD = "order"
DIGEST_FIELD = "digest"

# What a period selects by: the date that the author gave, or the time at which the platform lists the post.
Date = Literal["created", "posted"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_HOST = 253
_MICROSECOND = timedelta(microseconds=1)
_SCHEMA = (
    SchemaBuilder()
    .add_text_field("short", tokenizer_name="short", index_option="basic")
    .add_text_field("trigrams", tokenizer_name="whitespace")
    .add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    .add_text_field("account_id", tokenizer_name="raw", index_option="basic")
    .add_text_field("account_names", tokenizer_name="raw", index_option="basic")
    .add_text_field("tag", tokenizer_name="raw", index_option="basic")
    .add_text_field("domain", tokenizer_name="raw", index_option="basic")
    .add_text_field("cause", tokenizer_name="raw", index_option="basic")
    .add_text_field(ORDER_FIELD, fast=True, tokenizer_name="raw", index_option="basic")
    .add_integer_field("created", fast=True)
    .add_integer_field("posted", fast=True)
    .add_unsigned_field(DIGEST_FIELD, fast=True)
    .add_bytes_field("record", stored=True)
    .build()
)

_POST_RECORD = "platform account_id post_id handle text cause certainty simulated withheld"
_COMMENT_RECORD = (
    "platform account_id post_id handle text simulated withheld comment_id author_id author_handle"
)


def entries_query(*, of_comments: bool) -> str:
    """The rows of an Entry, from a relation `found`. A comment has its post's `posted_at` and `cause`."""
    fields = ", ".join(
        f"{name}: {name}" for name in (_COMMENT_RECORD if of_comments else _POST_RECORD).split()
    )
    return f"""
    SELECT md5(json_array(platform, account_id, post_id, comment_id)),
        md5_number(json_array(record, cause, epoch_us(posted_at), tags, links, has_parts)::VARCHAR)::UHUGEINT
            % (1::UHUGEINT << 64),
        platform, account_id, post_id, comment_id, handle, epoch_us(created_at), epoch_us(posted_at),
        text, tags, links, has_parts, cause, record
    FROM (SELECT *, to_json({{{fields}, created_at: epoch_us(created_at)}}) AS record FROM found)"""


class Entry(NamedTuple):
    key: str
    # Of all that is indexed, so a post whose counts alone have changed is not indexed again.
    digest: int
    platform: str
    account_id: str
    post_id: str
    comment_id: str | None
    handle: str | None
    created_microseconds: int | None
    posted_microseconds: int | None
    text: str | None
    tags: list[str] | None
    links: list[str] | None
    # Whether its tags and links were ever read. Those of a row that an older release stored were not.
    has_parts: bool
    cause: str | None
    record: str


def open_index(folder: Path, *, create: bool = False) -> Index:
    index = Index(_SCHEMA, str(folder)) if create else Index.open(str(folder))
    # The default reader has a thread that watches the folder, and would write to it without our lock.
    index.config_reader("manual")
    index.register_tokenizer("short", TextAnalyzerBuilder(Tokenizer.ngram(1, GRAM - 1)).build())
    return index


def to_document(entry: Entry) -> Document:
    document = Document()
    folded = _spelled(fold(entry.text or ""))
    document.add_text("short", folded)
    document.add_text("trigrams", all_trigrams(folded))
    _add_parts(document, entry)
    document.add_text("key", entry.key)
    document.add_text("account_id", entry.account_id)
    for name in filter(None, (entry.account_id, entry.handle)):
        document.add_text("account_names", fold(name.removeprefix("@")))
    if entry.cause:
        document.add_text("cause", entry.cause)
    moment = 0
    if entry.created_microseconds is not None:
        document.add_integer("created", entry.created_microseconds)
        moment = entry.created_microseconds + 2**63
    if entry.posted_microseconds is not None:
        document.add_integer("posted", entry.posted_microseconds)
    # The key breaks ties, or pages could skip and repeat posts as the index's segments merge.
    key = "\0".join(filter(None, (entry.platform, entry.account_id, entry.post_id, entry.comment_id)))
    document.add_text(ORDER_FIELD, f"{moment:016x}{key}")
    document.add_unsigned(DIGEST_FIELD, entry.digest)
    document.add_bytes("record", entry.record.encode())
    return document


def _add_parts(document: Document, entry: Entry) -> None:
    tags, links = entry.tags or [], entry.links or []
    if entry.text and not entry.has_parts:
        # Most texts have neither, and these two tests are far quicker than the rules.
        tags = tags + tags_in(entry.text) if "#" in entry.text or "＃" in entry.text else tags
        links = links + links_in(entry.text) if "://" in entry.text else links
    for tag in tags:
        document.add_text("tag", tag_key(tag))
    for link in links:
        labels = host_of(link if "://" in link else f"http://{link}")[-_LONGEST_HOST:].split(".")
        for start in range(len(labels)):
            document.add_text("domain", ".".join(labels[start:]))


def to_post(document: Document) -> dict[str, Any]:
    post: dict[str, Any] = json.loads(document["record"][0])
    if post["created_at"] is not None:
        post["created_at"] = _EPOCH + post["created_at"] * _MICROSECOND
    return post


def key_of(document: Document) -> str:
    key: str = document["key"][0]
    return key


def key_in(order: str) -> tuple[str, str, str]:
    """A post's platform, account and id, from its value of ORDER_FIELD."""
    platform, account_id, post_id = order[16:].split("\0", 2)
    return platform, account_id, post_id


def matching(term: Term) -> Query:
    if term.kind == "text":
        query = _containing(_spelled(term.value))
    else:
        query = Query.term_query(_SCHEMA, term.kind, term.value, "basic")
    if term.is_excluded:
        return Query.boolean_query([(Occur.Must, Query.all_query()), (Occur.MustNot, query)])
    return query


def _containing(term: str) -> Query:
    if len(term) <= GRAM:
        return Query.term_query(_SCHEMA, "trigrams" if len(term) == GRAM else "short", term, "basic")
    return Query.phrase_query(_SCHEMA, "trigrams", [*covering_trigrams(term)])


def with_keys(keys: Sequence[str]) -> Query:
    return Query.term_set_query(_SCHEMA, "key", keys)


def of_account_ids(account_ids: Sequence[str]) -> Query:
    return Query.term_set_query(_SCHEMA, "account_id", account_ids)


def of_account_named(id_or_handle: str) -> Query:
    return Query.term_query(_SCHEMA, "account_names", fold(id_or_handle), "basic")


def deleted_by(causes: Sequence[str]) -> Query:
    return Query.term_set_query(_SCHEMA, "cause", causes)


def dated_in(window: Window, date: Date) -> Query:
    since, until = ((moment - _EPOCH) // _MICROSECOND for moment in (window.since, window.until))
    return Query.range_query(_SCHEMA, date, FieldType.Integer, since, until, include_upper=False)


def _spelled(folded: str) -> str:
    """tantivy splits trigrams at spaces, so a text's own become a capital, which folded text never has."""
    return folded.replace(" ", "S")


def all_trigrams(folded: str) -> str:
    """Every run of three characters, with spaces between. numpy spares a Python step per character."""
    points = np.frombuffer(folded.encode("utf-32-le"), "<u4")
    count = max(len(points) - GRAM + 1, 0)
    grams = np.full((count, GRAM + 1), ord(" "), "<u4")
    for place in range(GRAM):
        grams[:, place] = points[place : place + count]
    return grams.tobytes().decode("utf-32-le")


def covering_trigrams(term: str) -> list[tuple[int, str]]:
    """The fewest runs of three that pin down every character of the term, with their positions."""
    last = len(term) - GRAM
    return [(start, term[start : start + GRAM]) for start in (*range(0, last, GRAM), last)]
