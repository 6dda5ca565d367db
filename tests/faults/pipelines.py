"""Each pipeline with a small simulated input: a home that has a past, and the run that a fault disturbs."""

import csv
import json
import random
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from crowdtrace.sandbox.appview import AppView
from crowdtrace.sandbox.pds import Pds
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.faults.moments import STEPS
from tests.faults.runs import Command, DagRun, Run, command
from tests.features.links.crawl.sites import linking
from tests.features.people.archives import warcs
from tests.simulation import add_post, days_ago, follow, source_on
from tests.support import configure


@dataclass(frozen=True)
class Pipeline:
    command: Command
    dag_run: DagRun | None = None
    # What a user runs after a server's fault has passed, if not the same command.
    repair: Command | None = None
    # A round that was cut off is not resumed: the next one takes its place.
    next_run: Command | None = None
    truly_deleted: set = field(default_factory=set)
    steps: dict = field(default_factory=lambda: STEPS)


def harvest(home, inputs, server):
    """The first run of all, so that faults meet the making of the store too."""
    sandbox = _platform(server)
    accounts = [sandbox.world.populate(f"{name}.test", 35, 20, 1, days_ago(2)) for name in ("one", "two")]
    configure(home, sources=[source_on(sandbox, one, name=one.handle) for one in accounts])
    return Pipeline(command("harvest"), DagRun("metadata_harvest"))


def crawl(home, inputs, server):
    sandbox = _platform(server)
    paper = sandbox.world.populate("paper.test", 10, 20, 10, days_ago(2))
    add_post(sandbox.world, paper, likes=450, comments=3)
    follow(home, sandbox, paper)
    Run(home, command("crawl", "--requests", 4)).succeed()
    return Pipeline(command("crawl"), DagRun("ranked_crawl"))


def watch(home, inputs, server):
    sandbox = _platform(server)
    world = sandbox.world
    accounts = [world.person(f"{name}.test") for name in ("one", "two", "three")]
    posts = [[add_post(world, account, days=2 + n / 100) for n in range(25)] for account in accounts]
    source = source_on(sandbox, *accounts, watch=True, recheck_share=0)
    configure(home, sources=[source], allow_private_addresses=True)
    one_round = command("watch", "--all")
    Run(home, one_round).succeed()
    deleted = [posts[0][3], posts[0][21], posts[1][12]]
    for post in deleted:
        world.delete(post)
    posts[1][5].taken_down = True
    # The bait for a false deletion: the feed leaves it out, and it is still there.
    posts[2][7].unlisted = True
    add_post(world, accounts[2], days=1)
    gone = {post.uri for post in (*deleted, posts[1][5])}
    return Pipeline(one_round, DagRun("deletion_watch", {"poll_all": True}), None, one_round, gone)


def import_posts(home, inputs, server):
    for name, numbers in (("old", range(300)), ("new", range(200, 900))):
        rows = [
            [n, f"author{n % 7}", f"Post {n}", f"2026-01-{n % 28 + 1:02}T12:00Z", n + len(numbers)]
            for n in numbers
        ]
        _write_csv(
            inputs / f"{name}.csv", ["post_id", "account_id", "text", "created_at", "like_count"], rows
        )
    Run(home, command("import", "posts", inputs / "old.csv", "--platform", "test")).succeed()
    return Pipeline(command("import", "posts", inputs / "new.csv", "--platform", "test"))


def import_graph(home, inputs, server):
    Run(home, command("import", "graph", _edges(inputs / "old.csv"), "--name", "graph")).succeed()
    return Pipeline(command("import", "graph", _edges(inputs / "new.csv"), "--name", "graph"))


def rank(home, inputs, server):
    import_graph(home, inputs, server)
    return Pipeline(command("rank", "graph", "--damping", 0.5))


def archive_files(home, inputs, server):
    def write(name):
        warcs.write(inputs / "news" / f"{name}.warc.gz", [warcs.page(f"{name}{n}") for n in range(30)])

    work = command("extract", inputs / "news")
    write("a")
    Run(home, work).succeed()
    write("b"), write("c")
    return Pipeline(work, DagRun("archive_co_mentions", {"paths": [str(inputs / "news")]}))


def archive_downloads(home, inputs, server):
    def answer(target):
        return 200, b"".join(warcs.members([warcs.page(f"{target[1]}{n}") for n in range(10)])), {}

    server.answer = answer
    urls = [f"{server.url}/{name}.warc.gz" for name in "abcd"]
    options = ("--name", "news", "--requests-per-second", 5000)
    Run(home, command("extract", urls[0], *options)).succeed()
    return Pipeline(command("extract", *urls[1:], *options))


def archive_index(home, inputs, server):
    header = ["urlkey", "timestamp", "original", "mimetype", "statuscode", "digest", "length"]

    def answer(target):
        if target.startswith("/web/"):
            return (
                200,
                warcs.html(),
                {"content_type": "text/html", "memento_datetime": "Sun, 01 Mar 2009 12:00:00 GMT"},
            )
        asked = dict(parse_qsl(urlsplit(target).query))
        page, site = int(asked.get("resumeKey", 0)), asked["url"].removesuffix("*")
        rows = [
            ["-", "20090301120000", f"http://{site}{page}-{n}", "text/html", "200", "-", "-"]
            for n in range(4)
        ]
        return 200, json.dumps([header, *rows, *([[], [str(page + 1)]] if page < 3 else [])]).encode(), {}

    server.answer = answer
    form = {"name": "news", "cdx": f"{server.url}/cdx/search/cdx"}
    configure(home, collections=[{"name": "news", "requests_per_second": 5000}])
    options = ("--name", "news", "--cdx", form["cdx"])
    Run(home, command("extract", "old.test/*", *options)).succeed()
    work = command("extract", "news.test/*", *options)
    return Pipeline(work, DagRun("archive_co_mentions", {**form, "paths": ["news.test/*"]}))


def web_crawl(home, inputs, server):
    def answer(target):
        if not target[1:].isdigit():
            return 404, b"", {}
        n = int(target[1:])
        page = f"<title>Page {n}</title>" + linking(*(f"/{to % 15}" for to in (2 * n + 1, 2 * n + 2)))
        return 200, page.encode(), {"content_type": "text/html"}

    server.answer = answer
    start = ("webcrawl", f"{server.url}/0", "--name", "web", "--delay", 0)
    Run(home, command(*start, "--max-pages", 3)).succeed()
    whole = (*start, "--max-pages", 99)
    form = {"name": "web", "max_pages": 99}
    return Pipeline(command(*whole), DagRun("web_crawl", form), command(*whole, "--again"))


def evaluation(home, inputs, server):
    sandbox = _platform(server)
    follow(home, sandbox, sandbox.world.populate("paper.test", 30, 20, 6, days_ago(2)))
    Run(home, command("crawl")).succeed()
    work = command("evaluate", "--study", "coverage", "--study", "network")
    return Pipeline(work, DagRun("nightly_evaluation", {"studies": ["coverage", "network"]}))


PIPELINES = {
    prepare.__name__: prepare
    for prepare in (
        harvest,
        crawl,
        watch,
        import_posts,
        import_graph,
        rank,
        archive_files,
        archive_downloads,
        archive_index,
        web_crawl,
        evaluation,
    )
}


def _platform(server):
    """The sandbox's answers, from a server that can misbehave."""
    world = World()
    with Sandbox(world) as sandbox:
        sandbox.url = server.url
        sandbox.appview, sandbox.pds = AppView(world, server.url), Pds(world, server.url)
        sandbox.appview.max_page_size = 10

    def answer(target):
        given = sandbox.answer(target)
        body = given.body if isinstance(given.body, bytes) else json.dumps(given.body).encode()
        return given.status, body, given.headers

    server.answer = answer
    return sandbox


def _edges(file):
    rng = random.Random(file.name)
    return _write_csv(
        file, ["source", "target"], [[f"node{rng.randrange(40)}" for _ in "st"] for _ in range(150)]
    )


def _write_csv(file, header, rows):
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return file
