"""A post as a tantivy document: the fields, how they are filled, and the queries that read them.

Splitting posts into words would miss matches in Chinese, Japanese and Thai, which have no spaces. So every
run of one, two and three characters is indexed, the last with its position, and a longer word is found as
the runs of three that cover it.
"""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tantivy import Document, FieldType, Index, Query, SchemaBuilder, TextAnalyzerBuilder, Tokenizer

from crowdtrace.core.errors import InputError
from crowdtrace.core.time import Window

# Raise this with any change to what is indexed, or how. Existing indexes then rebuild themselves.
FORMAT = 4
ORDER_FIELD = "order"
DIGEST_FIELD = "digest"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SCHEMA = (
    SchemaBuilder()
    .add_text_field("short", tokenizer_name="short", index_option="basic")
    .add_text_field("trigrams", tokenizer_name="whitespace")
    .add_text_field("key", stored=True, tokenizer_name="raw", index_option="basic")
    .add_text_field("account_id", tokenizer_name="raw", index_option="basic")
    .add_text_field("account_names", tokenizer_name="raw", index_option="basic")
    .add_text_field("cause", tokenizer_name="raw", index_option="basic")
    .add_text_field(ORDER_FIELD, fast=True, tokenizer_name="raw", index_option="basic")
    .add_integer_field("created", fast=True)
    .add_unsigned_field(DIGEST_FIELD, fast=True)
    .add_bytes_field("record", stored=True)
    .build()
)

# The rows of an Entry, from a relation `found` that has the fields of a result.
ENTRIES = """
SELECT md5(json_array(platform, account_id, post_id)), md5_number(record)::UHUGEINT % (1::UHUGEINT << 64),
    platform, account_id, post_id, handle, epoch_us(created_at), text, cause, record
FROM (
    SELECT *, to_json({
        platform: platform, account_id: account_id, post_id: post_id, handle: handle,
        created_at: epoch_us(created_at), text: text, cause: cause, certainty: certainty,
        simulated: simulated, withheld: withheld
    }) AS record
    FROM found
)"""


class Entry(NamedTuple):
    key: str
    # Of the record, so a post whose counts alone have changed is not indexed again.
    digest: int
    platform: str
    account_id: str
    post_id: str
    handle: str | None
    created_microseconds: int | None
    text: str | None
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
    folded = fold(entry.text or "")
    document.add_text("short", folded)
    document.add_text("trigrams", all_trigrams(folded))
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
    # The key breaks ties, or pages could skip and repeat posts as the index's segments merge.
    document.add_text(ORDER_FIELD, f"{moment:016x}{entry.platform}\0{entry.account_id}\0{entry.post_id}")
    document.add_unsigned(DIGEST_FIELD, entry.digest)
    document.add_bytes("record", entry.record.encode())
    return document


def to_post(document: Document) -> dict[str, Any]:
    post: dict[str, Any] = json.loads(document["record"][0])
    if post["created_at"] is not None:
        post["created_at"] = _EPOCH + post["created_at"] * _MICROSECOND
    return post


def key_of(document: Document) -> str:
    key: str = document["key"][0]
    return key


def containing(term: str) -> Query:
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


def created_in(window: Window) -> Query:
    since, until = ((moment - _EPOCH) // _MICROSECOND for moment in (window.since, window.until))
    return Query.range_query(_SCHEMA, "created", FieldType.Integer, since, until, include_upper=False)


MAX_QUERY_CHARACTERS = 500
GRAM = 3

_TERM = re.compile(r'"([^"]+)"|“([^”]+)”|(\S+)')
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# tantivy splits the trigrams at white space, so a text's own becomes capitals, which folded text never has.
_STAND_INS = dict(zip(" \t\n\v\f\r", "STNVFR", strict=True))


def parse_terms(query: str) -> list[str]:
    """The folded words and quoted phrases, all of which must occur."""
    if len(query) > MAX_QUERY_CHARACTERS:
        raise InputError(
            f"A search can have at most {MAX_QUERY_CHARACTERS} characters, and this one has {len(query):,}."
        )
    check_unicode(query)
    return list(dict.fromkeys(fold("".join(groups)) for groups in _TERM.findall(query)))


def check_unicode(typed: str) -> None:
    if _SURROGATE.search(typed):
        raise InputError(f"{typed[:100]!a} is not valid Unicode. Check that the terminal is set to UTF-8.")


def fold(text: str) -> str:
    # casefold() turns İ into an i and a combining dot, so that "istanbul" would miss "İstanbul".
    folded = text.replace("İ", "i").casefold()
    for space, stand_in in _STAND_INS.items():
        folded = folded.replace(space, stand_in)
    return folded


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
