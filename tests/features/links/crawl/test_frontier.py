"""Random small webs: however the hosts take turns and the runs are cut, a crawl finds what a search does."""

import tempfile
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.home import Home
from crowdtrace.features.links.crawl.capture import Capture
from crowdtrace.features.links.crawl.history import opened
from crowdtrace.features.links.crawl.warc import Recorder
from crowdtrace.features.links.settings import WebCrawl
from crowdtrace.store.sql import scratch
from tests.features.links.crawl.sites import collect, linking, plan_crawl
from tests.net.scripted import reply
from tests.support import NOON, configure

pytestmark = pytest.mark.slow

# A page is its host's number and its own.
PAGES = [(host, number) for number in range(3) for host in range(4)]


@dataclass
class Web:
    links: dict
    redirects: dict
    nofollow: set
    gone: set
    seeds: list
    scope: str
    max_depth: int

    def answer(self, page, url):
        if page in self.redirects:
            return 301, {"location": url(self.redirects[page])}, b""
        headers = {"x-robots-tag": "nofollow"} if page in self.nofollow else {}
        return 404 if page in self.gone else 200, headers, linking(*map(url, self.links[page])).encode()

    def chain(self, page):
        return [page, *self.chain(self.redirects[page])] if page in self.redirects else [page]

    def links_of(self, page):
        return [] if page in self.redirects or page in self.gone else self.links[page]

    def search(self):
        """The depth of each page that is to be asked for. A redirect is no step."""
        own = {host for seed in self.seeds for host, _ in self.chain(seed)}
        depths, queue = {}, deque((seed, 0) for seed in self.seeds)
        while queue:
            page, depth = queue.popleft()
            if page in depths or depth > self.max_depth:
                continue
            depths[page] = depth
            if (target := self.redirects.get(page)) and (self.scope != "sites" or target[0] in own):
                queue.appendleft((target, depth))
            anywhere = self.scope == "any" or (self.scope == "neighbours" and page[0] in own)
            for link in [] if page in self.nofollow else self.links_of(page):
                if anywhere or link[0] in own:
                    queue.append((link, depth + 1))
        return depths

    def settings(self, url):
        return {
            "name": "web",
            "seeds": list(map(url, self.seeds)),
            "scope": self.scope,
            "max_depth": self.max_depth,
        }


def random_web(random):
    """Drawn evenly, since the simple webs that Hypothesis prefers hardly depend on the order."""
    seeds = random.sample(PAGES[:3], random.randint(1, 3))
    # Redirects lead down the list, and so never in a circle.
    moved = [page for page in PAGES[:-1] if random.random() < (0.4 if page in seeds else 0.15)]
    return Web(
        links={page: random.sample(PAGES, random.randint(1, 4)) for page in PAGES},
        redirects={page: random.choice(PAGES[PAGES.index(page) + 1 :]) for page in moved},
        nofollow=set(random.sample(PAGES, 2)),
        gone={random.choice(PAGES)},
        seeds=seeds,
        scope=random.choice(["neighbours", "sites", "any"]),
        max_depth=random.choice([0, 1, 2, 3, 9, 9]),
    )


RANDOMS = st.randoms(use_true_random=True)


@settings(max_examples=300)
@given(RANDOMS, st.sampled_from(["breadth_first", "in_links"]))
def test_depths_are_the_shortest_whichever_host_answers_first(random, order):
    def url(page):
        return f"http://{page[0]}.test/{page[1]}"

    web, slowness = random_web(random), {f"{host}.test": random.random() ** 2 for host in range(4)}
    crawl, pages, asked = WebCrawl(**web.settings(url), order=order), {url(p): p for p in PAGES}, []
    with tempfile.TemporaryDirectory() as name:
        folder, heads = Path(name), True
        while heads:
            with opened(folder, crawl, anew=random.random() < 0.3) as history:
                history.begin_run(retry=False)
                recorder = Recorder(folder, crawl)
                # Leaving with no commit is what a kill does.
                while (heads := history.frontier.heads()) and random.random() < 0.93:
                    host = min(sorted(heads), key=lambda host: slowness[host] * random.random())
                    entry, _ = history.frontier.best(host)
                    status, headers, body = web.answer(pages[entry.url], url)
                    capture = Capture(entry, NOON, status, list(headers.items()), body)
                    history.record(capture, recorder.save(capture))
                    asked.append(pages[entry.url])
                done = history.db.execute("SELECT url, depth FROM addresses WHERE state = 'done'").fetchall()
    assert {pages[address]: depth for address, depth in done} == web.search()
    assert sorted(asked) == sorted(web.search())


def test_stopping_at_any_limit_and_going_on_gives_the_graph_of_a_search(tmp_path_factory, clock, serve):
    sites = [serve() for _ in range(4)]

    def url(page):
        return f"{sites[page[0]].url}/{page[1]}"

    @settings(max_examples=10)
    @given(RANDOMS, st.integers(1, 5), st.sampled_from(["max_pages", "max_pages_per_site", "max_depth"]))
    def check(random, limit, kind):
        web = random_web(random)
        home = configure(Home(tmp_path_factory.mktemp("home")), allow_private_addresses=True)
        for page in PAGES:
            status, headers, body = web.answer(page, url)
            sites[page[0]].pages[f"/{page[1]}"] = reply(status, body, **headers)
            sites[page[0]].seen.clear()
        whole = {**web.settings(url), "delay_seconds": 0, "max_pages": 99, "max_pages_per_site": 99}
        for values in ({**whole, kind: min(limit - (kind == "max_depth"), whole[kind])}, whole):
            batch = plan_crawl(home, **values)
            collect(batch, clock)
        depths = web.search()
        # A redirect is known only if it was asked for.
        ends = {
            page: next(p for p in web.chain(page) if p not in depths or p not in web.redirects)
            for page in PAGES
        }
        pairs = {(url(page), url(ends[link])) for page in depths for link in web.links_of(page)}
        assert sorted(site.url + path for site in sites for path in site.paths) == sorted(map(url, depths))
        with scratch(home) as con:
            staged = con.sql(f"SELECT url, depth FROM {batch.rows('edition_pages')}").fetchall()
            assert dict(staged) == {url(page): depth for page, depth in depths.items()}
            staged = con.sql(f"SELECT source, target FROM {batch.rows('edition_links')}").fetchall()
            assert sorted(staged) == sorted(pair for pair in pairs if pair[0] != pair[1])

    check()
