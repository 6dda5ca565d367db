"""Filling a store for the search tests."""

from datetime import timedelta

from crowdtrace.pipeline.runner import audit, publish
from crowdtrace.search.search import search
from tests.support import NOON, post_row, stage


def hours(number):
    return NOON + timedelta(hours=number)


def put(batch):
    audit(batch)
    publish(batch)


def put_texts(home, texts, **fields):
    put(stage(home, posts=[post_row(post_id, text=text, **fields) for post_id, text in texts.items()]))


def account(account_id, handle=None, observed_at=NOON):
    return {"platform": "test", "account_id": account_id, "handle": handle, "observed_at": observed_at}


def episode(post_id, number=1, **fields):
    key = {"platform": "test", "account_id": "a", "post_id": str(post_id), "episode": number}
    return {**key, "observed_at": NOON, **fields}


def ids(home, text, **options):
    return [post["post_id"] for post in search(home, text, **options).posts]
