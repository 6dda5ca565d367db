"""Which post comes next, for the crawl and its dry run. crawl.py has an overview of the states."""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain

from crowdtrace.features.posts.listing import PostWork
from crowdtrace.features.posts.ranking import Backlog, RankedPosts


@dataclass
class Coverage:
    """How many of an account's advertised likes and comments the store holds."""

    interactions: int
    covered: float
    target: float | None
    # What the platform counts and will not list. The target leaves it out.
    unlisted: int = 0
    # Crawled, and since removed by retention or erasing. The target does not ask for others in its place.
    removed: int = 0
    given_up: bool = False

    @property
    def share(self) -> float:
        return self.covered / self.interactions if self.interactions else 1

    @property
    def closed(self) -> bool:
        if self.given_up or self.target is None or not self.interactions:
            return self.given_up
        listable = self.interactions - self.unlisted
        return listable <= 0 or (self.covered + self.removed) / listable >= self.target


def coverage_of(backlog: Backlog) -> dict[str, Coverage]:
    return {
        row["account_id"]: Coverage(
            row["interactions"],
            row["interactions_covered"],
            backlog.source.coverage,
            row.get("interactions_unlisted", 0),
            row.get("removed", 0),
        )
        for row in backlog.accounts.iter_rows(named=True)
    }


def describe_unlisted(unlisted: int) -> str:
    return (
        f"Of the likes and comments that are counted, {unlisted:,} cannot be had. A target leaves them out."
    )


@dataclass
class AccountQueue:
    accounts: dict[str, Coverage]
    posts: Iterator[PostWork | None]
    returned: list[PostWork] = field(default_factory=list)
    waiting: bool = False
    covered: float = field(init=False)
    interactions: int = field(init=False)

    def __post_init__(self) -> None:
        self.covered = sum(account.covered for account in self.accounts.values())
        self.interactions = sum(account.interactions for account in self.accounts.values())

    @property
    def share(self) -> float:
        return self.covered / self.interactions if self.interactions else 1

    def next(self) -> PostWork | None:
        self.waiting = False
        for work in chain((self.returned.pop() for _ in range(len(self.returned))), self.posts):
            if work is None:
                self.waiting = True
                break
            account = self.accounts[work.post.account_id]
            # No coverage target ends a post that is begun, or a random sample.
            if not account.closed or ((work.partial or work.audit) and not account.given_up):
                return work
            if not work.audit and all(account.closed for account in self.accounts.values()):
                self.returned.append(work)
                break
        return None


class CrawlQueue:
    """Serves the best post of whichever account has the lowest coverage, so that all rise together."""

    def __init__(self) -> None:
        self._queues: list[AccountQueue] = []
        self._open: set[int] = set()
        # (coverage, index) of each queue. An entry whose coverage is out of date is skipped.
        self._heap: list[tuple[float, int]] = []

    def add(self, ranked: list[RankedPosts], coverage: dict[str, Coverage]) -> None:
        for account_ids, posts in ranked:
            self._queues.append(
                AccountQueue({account_id: coverage[account_id] for account_id in account_ids}, posts)
            )
            self._offer(len(self._queues) - 1)

    def next(self) -> PostWork | None:
        """None if there is no post to take now. One that is under way may change that when it ends."""
        while self._heap:
            share, index = self._heap[0]
            if share == self._queues[index].share:
                if work := self._queues[index].next():
                    work.queue_index = index
                    return work
                if self._queues[index].waiting:
                    break
                self._open.discard(index)
            heapq.heappop(self._heap)
        return None

    def grant(self, work: PostWork, left: float, single_run: float) -> float:
        """How many requests the post may take now: without limit, a slice, or none if it is passed over."""
        if work.cost <= left:
            return math.inf
        if work.partial or work.cost > single_run:
            return min(left, max(1, left // max(len(self._open), 1)))
        return 0

    def credit(self, work: PostWork, interactions: float, unlisted: int = 0) -> None:
        """Count so many of the post's interactions as covered and unlisted, in place of earlier figures."""
        queue, gain = self._queues[work.queue_index], interactions - work.credited
        more_unlisted = unlisted - work.credited_unlisted
        work.credited, work.credited_unlisted = interactions, unlisted
        queue.accounts[work.post.account_id].unlisted += more_unlisted
        queue.covered += gain
        queue.accounts[work.post.account_id].covered += gain
        if gain or more_unlisted:
            self._offer(work.queue_index)

    def forget(self, work: PostWork) -> None:
        """Leave out of the coverage a post that can no longer be crawled."""
        self.credit(work, 0)
        queue = self._queues[work.queue_index]
        queue.interactions -= work.interactions
        queue.accounts[work.post.account_id].interactions -= work.interactions
        self._offer(work.queue_index)

    def put_back(self, work: PostWork) -> None:
        work.partial = True
        self._queues[work.queue_index].returned.append(work)
        self._offer(work.queue_index)

    def _offer(self, index: int) -> None:
        self._open.add(index)
        heapq.heappush(self._heap, (self._queues[index].share, index))
