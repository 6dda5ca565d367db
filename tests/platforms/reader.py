"""A connector's calls made in turn, through the real client, with every page and branch followed."""

import asyncio
from contextlib import contextmanager

from crowdtrace.core.settings import Source
from crowdtrace.net.client import ClientConfig, HttpClient
from crowdtrace.net.credential import Credential
from crowdtrace.platforms.protocol import CursorTrail
from crowdtrace.platforms.registry import LOOKUPS
from crowdtrace.store.ledger import Allowance, Ledger
from tests.net.scripted import FakeClock


@contextmanager
def reader_of(connector, url, home, token=None, clock=None):
    credential = token and Credential(url, lambda: token, "the test", connector.token_parameter)
    with Ledger(home) as ledger, asyncio.Runner() as runner:
        client = HttpClient(
            Allowance(ledger, "batch", "source", "run"), ClientConfig(1000), clock or FakeClock(), credential
        )
        try:
            yield Reader(connector(client, url, Source(name="test")), runner.run, client, url)
        finally:
            runner.run(client.__aexit__())


class Reader:
    def __init__(self, connector, run, client, url):
        self._connector = connector
        self._run = run
        self._client, self._url = client, url

    def lookup(self, source, question, subject):
        """The lookup's answer, and its evidence."""
        lookup, evidence = (
            LOOKUPS[source.platform](type(self._connector)(self._client, self._url, source)),
            [],
        )
        return self._run(getattr(lookup, question)(subject, evidence)), evidence

    def profile(self, name):
        return self._run(self._connector.profile(self._connector.parse_account(name)))

    def feed(self, account_id, with_replies=False):
        return self._pages(lambda cursor: self._connector.feed(account_id, cursor, with_replies))

    def likes(self, subject_id):
        return self._pages(lambda cursor: self._connector.likes(subject_id, cursor))

    def comments(self, subject_id):
        return self._pages(lambda cursor: self._connector.comments(subject_id, cursor))

    def tree(self, subject_id, depth=0):
        """The id, parent and depth of each comment, however far down."""
        found = []
        for page in self.comments(subject_id):
            found += [(item.comment_id, item.parent_id, depth + item.depth) for item in page.items]
            for branch in page.branches:
                found += self.tree(branch.comment_id, depth + branch.depth)
        return found

    def _pages(self, fetch):
        pages, cursor, trail = [], None, CursorTrail()
        while cursor or not pages:
            pages.append(self._run(fetch(cursor)))
            trail.check(cursor, pages[-1])
            cursor = pages[-1].cursor
        return pages


def items(pages):
    assert [faulty for page in pages for faulty in page.faulty] == []
    return [item for page in pages for item in page.items]


def skipped(pages):
    return sum(page.skipped.total() for page in pages)
