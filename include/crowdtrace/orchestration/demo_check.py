"""Comparing what the demo stored with the simulation's truth."""

import logging
from collections import Counter
from datetime import date
from itertools import combinations

from crowdtrace.core.errors import CrowdtraceError
from crowdtrace.core.home import Home
from crowdtrace.features.evaluation import STUDIES
from crowdtrace.sandbox.archive import THREADS, Thread
from crowdtrace.sandbox.blogosphere import Blog
from crowdtrace.sandbox.story import SLIP
from crowdtrace.sandbox.world import Person, World
from crowdtrace.store.connection import reading
from crowdtrace.store.sql import first_column, scalar

log = logging.getLogger(__name__)


def verify(home: Home, world: World, harvested: list[str], blocked_source: str) -> None:
    with reading(home) as con:
        unwatched = "SELECT post_id FROM posts ANTI JOIN watched_accounts USING (account_id)"
        posts = set(first_column(con, unwatched))
        crawled = con.execute(
            """SELECT post_id,
                (SELECT count(*) FROM comments c WHERE c.post_id = p.post_id),
                (SELECT count(*) FROM likes l WHERE l.post_id = p.post_id)
            FROM post_crawls p WHERE state = 'complete'"""
        ).fetchall()
        held = con.execute("SELECT source FROM batches WHERE state = 'held'").fetchall()
        deletions = con.execute(
            """SELECT post_id, cause || ', ' || certainty, starts_with(run_id, 'deletion_watch/')
            FROM deletions JOIN batches USING (batch_id) WHERE restored_at IS NULL"""
        ).fetchall()
        slip = con.execute(
            """SELECT timed_by, like_count FROM deletions JOIN posts USING (platform, account_id, post_id)
            WHERE text = ?""",
            [SLIP],
        ).fetchall()

    simulated = {post.uri for handle in harvested for post in world.person(handle).posts}
    findings = {
        "the stored posts are not the simulated ones": posts != simulated,
        "no post was crawled": not crawled,
        "a crawled post lacks likes or comments": any(
            row[1:] != _interactions(world, row[0]) for row in crawled
        ),
        "the gate did not hold exactly the faulty batch": held != [(blocked_source,)],
        "a verdict is wrong": any(verdict != _verdict(world, post_id) for post_id, verdict, _ in deletions),
        "a kind of deletion was not found": len({row[1] for row in deletions}) != 4,
        "the post that came and went between two polls was not caught": slip != [("stream", None)],
        "the watch's DAG found no deletion": not any(row[2] for row in deletions),
    }
    _fail_on(findings)
    counts = f"{len(posts):,} posts harvested, {len(crawled)} crawled in full, {len(deletions)} deletions"
    log.info("Checked against the sandbox: %s.", counts)


def verify_people(home: Home) -> None:
    with reading(home) as con:
        collections = con.execute("SELECT simulated FROM collections").fetchall()
        pairs = con.execute("SELECT person1, person2, captured_at::DATE FROM distinct_co_mentions").fetchall()
        recrawled = scalar(con, "SELECT count(*) FROM distinct_co_mentions WHERE sightings > 1")
    told = [{thread for thread in THREADS if _tells(thread, *pair)} for pair in pairs]
    findings = {
        "the archive is not one simulated collection": collections != [(True,)],
        "a part of the archive's story was not found": set().union(*told) != set(THREADS),
        # Finding names is statistical, so a few may be cut short.
        "many co-mentions are not in the story": told.count(set()) > len(pairs) / 20,
        "no recrawled sentence was recognised": not recrawled,
    }
    _fail_on(findings)
    log.info("Checked against the archive's story: %s co-mentions.", len(pairs))


def verify_blogs(home: Home, graph: str, blogs: list[Blog]) -> None:
    with reading(home) as con:
        graphs = con.execute("SELECT simulated FROM graphs WHERE graph = ?", [graph]).fetchall()
        links = con.execute(
            """SELECT s.attributes['url'], t.attributes['url'], l.ranked FROM links l
            JOIN nodes s ON s.graph = l.graph AND s.node = source
            JOIN nodes t ON t.graph = l.graph AND t.node = target WHERE l.graph = ?""",
            [graph],
        ).fetchall()
        ranked = scalar(con, "SELECT count(*) FROM node_scores WHERE graph = ?", [graph])
    pairs = [(blog, other) for blog in blogs for other in blog.roll if other is not blog]
    findings = {
        "the blogs are not one simulated graph": graphs != [(True,)],
        "the stored links are not the blogrolls": set(links)
        != {(blog.url, other.url, other.can_be_crawled) for blog, other in pairs},
        "not every crawled blog is ranked": ranked != sum(blog.can_be_crawled for blog in blogs),
    }
    _fail_on(findings)
    log.info("Checked against the blogrolls: %s blogs ranked, %s links.", ranked, len(links))


def verify_conversation(home: Home, network: str, accounts: list[Person]) -> None:
    posts, ids = (
        [post for account in accounts for post in account.posts],
        [account.did for account in accounts],
    )
    theirs = "list_contains($1, account_id)"
    with reading(home) as con:
        parts = con.execute(
            f"""SELECT post_id, url FROM post_links WHERE {theirs}
            UNION SELECT post_id, tag FROM post_tags WHERE {theirs}
            UNION SELECT post_id, user_id FROM post_mentions WHERE {theirs}
            UNION SELECT post_id, quoted_id FROM posts WHERE {theirs} AND quoted_id IS NOT NULL""",
            [ids],
        ).fetchall()
        links = con.execute(
            """SELECT source, target, weight FROM links JOIN graphs USING (graph)
            WHERE graph = $2 AND simulated AND list_contains($1, source)""",
            [ids, network],
        ).fetchall()
        hidden = scalar(
            con, "SELECT count(*) FROM post_labels WHERE value = '!hide' AND withdrawn_at IS NULL"
        )
    written = {(post.uri, facet.value) for post in posts for facet in post.facets}
    written |= {(post.uri, post.quoted.uri) for post in posts if post.quoted}
    reposts = Counter((account.did, post.author.did) for account in accounts for post, _ in account.reposts)
    findings = {
        "the links, tags, mentions and quotes are not the simulated ones": set(parts) != written,
        "the network is not that of the reposts": {(one, other): n for one, other, n in links} != reposts,
        "the hidden post was not found": hidden != 1,
    }
    _fail_on(findings)
    log.info("Checked against the sandbox: %s parts of posts, %s reposts.", len(parts), reposts.total())


def verify_evaluation(home: Home, crawled_in_full: list[Person]) -> None:
    by_the_dag = "SEMI JOIN (FROM batches WHERE starts_with(run_id, 'nightly_evaluation/')) USING (batch_id)"
    with reading(home) as con:
        studies = con.execute(f"SELECT study FROM evaluations {by_the_dag}").fetchall()
        accounts = f"FROM evaluated_accounts {by_the_dag} WHERE study ="
        networks = con.execute(f"SELECT account_id, interactions, edges {accounts} 'network'").fetchall()
        bases = con.execute(f"SELECT DISTINCT basis, simulated {accounts} 'coverage'").fetchall()
    findings = {
        "a study did not run": {row[0] for row in studies} != set(STUDIES),
        "the measured networks are not those of the complete crawls": set(networks)
        != {(account.did, *_interactions_and_links(account)) for account in crawled_in_full},
        "a basis is mislabelled": set(bases) != {("complete crawl", True), ("advertised counts", True)},
    }
    _fail_on(findings)
    log.info("Checked against the sandbox: %s studies, %s commenter networks.", len(studies), len(networks))


def _fail_on(findings: dict[str, bool]) -> None:
    if failed := [finding for finding, found in findings.items() if found]:
        raise CrowdtraceError(f"The demo's check failed: {'; '.join(failed)}.")


def _tells(thread: Thread, one: str, other: str, day: date) -> bool:
    return one in thread.ones and other in thread.others and thread.first <= day < thread.last


def _interactions(world: World, post_id: str) -> tuple[int, int]:
    post = world.posts[post_id]
    replies = list(post.thread())
    return len(replies), sum(len(liked.likes) for liked in (post, *replies))


def _interactions_and_links(account: Person) -> tuple[int, int]:
    interactions, links = 0, set[tuple[str, str]]()
    for post in account.posts:
        replies = list(post.thread())
        interactions += len(replies) + sum(len(liked.likes) for liked in (post, *replies))
        links.update(combinations(sorted({reply.author.did for reply in replies}), 2))
    return interactions, len(links)


def _verdict(world: World, post_id: str) -> str | None:
    post = world.posts.get(post_id) or world.deleted[post_id]
    if post.taken_down:
        return "moderator, confirmed"
    if post_id in world.deleted:
        return "author, confirmed"
    return "unknown, presumed" if post.hidden else "moderator, presumed" if post.withheld else None
