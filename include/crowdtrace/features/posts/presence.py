"""Making sure that a crawled post is still there, on a platform that lists the likes of a deleted one."""

from collections.abc import Iterable
from datetime import timedelta

from crowdtrace.core.time import BEGINNING
from crowdtrace.features.posts.crawl_post import PostCrawl
from crowdtrace.features.posts.job import Collecting
from crowdtrace.features.posts.listing import PostWork
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.protocol import POSTS_PER_LOOKUP, Connector, ShowsPosts
from crowdtrace.platforms.registry import CONNECTORS

# The last request of a budget goes to a lookup, and not to a post, only for posts last seen this long ago.
_WORTH_THE_LAST_REQUEST = timedelta(hours=1)


class PresenceCheck:
    """A thread shows that its post is there, and so does this run's own harvest. The rest are looked up."""

    def __init__(self, collecting: Collecting) -> None:
        self._collecting = collecting
        self._run_started_at = collecting.job.run.started_at
        self._outlive = CONNECTORS[collecting.job.source.platform].capabilities.likes_outlive_posts
        self._waiting: dict[str, PostWork] = {}

    @property
    def fills_a_lookup(self) -> bool:
        return len(self._waiting) >= POSTS_PER_LOOKUP

    def add(self, work: PostWork) -> None:
        if self._is_unseen(work, timedelta()):
            self._waiting[work.post.post_id] = work

    def needs_a_request(self, under_way: Iterable[PostWork]) -> bool:
        works = (*self._waiting.values(), *under_way)
        return any(self._is_unseen(work, _WORTH_THE_LAST_REQUEST) for work in works)

    async def look_up(self, connector: Connector) -> list[PostWork]:
        """The posts that were not shown. Each now has its thread to read, and is partial until then."""
        absent = []
        with self._collecting.until_stopped():
            while isinstance(connector, ShowsPosts) and (post_ids := list(self._waiting)[:POSTS_PER_LOOKUP]):
                try:
                    shown = {post.post_id for post in await connector.whole_posts(post_ids)}
                except FetchError:
                    shown = set()
                for work in map(self._waiting.pop, post_ids):
                    if work.post.post_id not in shown:
                        work.open("comments", work.post.post_id, 0)
                        PostCrawl(work, connector, self._collecting.journal.append).save_open_listings()
                        absent.append(work)
        # Their works belong to this phase's queue.
        self._waiting.clear()
        return absent

    def _is_unseen(self, work: PostWork, leeway: timedelta) -> bool:
        has_thread = ("comments", work.post.post_id) in work.listings
        seen_at = work.post.counted_at or BEGINNING
        return self._outlive and not (has_thread or work.recrawl) and seen_at < self._run_started_at - leeway
