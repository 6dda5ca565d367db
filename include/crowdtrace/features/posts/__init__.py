"""Harvesting posts, and crawling the best of them within a budget."""

from typing import TYPE_CHECKING

from crowdtrace.core.features import lazy_exports

if TYPE_CHECKING:
    from crowdtrace.features.posts.checks import ACCOUNTS_READ, ANSWERS, DATES_PLAUSIBLE, OF_POSTS
    from crowdtrace.features.posts.commands import COMMANDS
    from crowdtrace.features.posts.crawl_plan import ASSUMED_REQUESTS_PER_COMMENT
    from crowdtrace.features.posts.exports import DESCRIBERS, GRAPHS
    from crowdtrace.features.posts.freshness import FRESHNESS
    from crowdtrace.features.posts.job import (
        CONCURRENT_REQUESTS,
        Collecting,
        Job,
        add_post,
        allowance_for,
        collect_with,
        entry_for,
    )
    from crowdtrace.features.posts.network_policy import METADATA, TIES, network_order
    from crowdtrace.features.posts.options import CrawlOptions, HarvestOptions
    from crowdtrace.features.posts.pages import PAGES
    from crowdtrace.features.posts.pages.overview import read_overview
    from crowdtrace.features.posts.pages.posts import THIS_POST, PostKey, describe_posts
    from crowdtrace.features.posts.pages.selection import (
        ACCOUNT_NAMES,
        OF_ACCOUNT,
        OF_SOURCE,
        POSTED_AT,
        Selection,
        accounts_chosen,
        read_choices,
    )
    from crowdtrace.features.posts.projection import Commenters, Growth, Integers
    from crowdtrace.features.posts.publishing import mark_missing
    from crowdtrace.features.posts.ranking import rank_order
    from crowdtrace.features.posts.run import PlatformRun, RunOptions, sources_of
    from crowdtrace.features.posts.settings import SETTINGS
    from crowdtrace.features.posts.shared_pages import CACHES
    from crowdtrace.features.posts.stages import STAGES, PlatformStage, harvest_or_crawl
    from crowdtrace.features.posts.tables import (
        ACCOUNT,
        ACCOUNT_KEY,
        ACCOUNT_NAME,
        AUTHOR_ID,
        GIVEN_AS,
        LISTED_AT,
        POSITION,
        POST,
        POST_ID,
        POST_KEY,
        PROBLEM,
        SOURCE,
        TABLES,
    )
else:
    __getattr__ = lazy_exports(__name__)
