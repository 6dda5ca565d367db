"""Small sites on loopback, and crawling them."""

from crowdtrace.features.links import WebCrawlOptions
from crowdtrace.features.links.stages import WEB_CRAWL
from crowdtrace.pipeline import runner
from crowdtrace.pipeline.runner import run_command
from crowdtrace.pipeline.stage import Pace
from tests.net.scripted import ScriptedServer, reply
from tests.support import planned, query


class Site(ScriptedServer):
    """`pages` gives each path its HTML, a step of `scripted`, or steps of which the last repeats."""

    def __init__(self, clock, pages):
        super().__init__(clock, [self._route])
        self.pages = pages
        self.otherwise = reply(404, b"")
        self.host = self.url.removeprefix("http://")

    def _route(self, handler):
        step = self.pages.get(handler.path, self.otherwise)
        if isinstance(step, list):
            step = step.pop(0) if len(step) > 1 else step[0]
        (html(step) if isinstance(step, str) else step)(handler)

    @property
    def paths(self):
        return [seen.path for seen in self.seen if seen.path != "/robots.txt"]


def html(text, **headers):
    return reply(200, text.encode(), **{"content_type": "text/html; charset=utf-8", **headers})


def text_file(text):
    return reply(200, text.encode(), content_type="text/plain")


def moved(location, status=301):
    return reply(status, b"", location=location)


def linking(*targets):
    return "".join(f'<a href="{target}">link</a>' for target in targets)


def blog(*roll, head="", body=""):
    items = "".join(f"<li>{linking(target)}</li>" for target in roll)
    return f"""<head><meta name="generator" content="WordPress 6.1">{head}</head>
        <body>{body}<ul class="xoxo blogroll">{items}</ul></body>"""


def crawl(home, clock, *seeds, **given):
    """Crawl with no pauses, and return the line that sums it up."""
    values = {"name": "web", "seeds": list(seeds), "delay_seconds": 0, **given}
    return next(iter(list(run_command(home, [WEB_CRAWL], WebCrawlOptions(**values), clock))))


def short(rows, *sites):
    """The rows with each site's address as a letter: A for the first."""

    def shorten(value):
        for letter, site in zip("ABCDEFGH", sites, strict=False):
            value = value.replace(site.url, letter).replace(site.host, letter)
        return value

    return {tuple(shorten(value) if isinstance(value, str) else value for value in row) for row in rows}


def links(home, *sites, where="true"):
    return short(query(home, f"SELECT source, target FROM links WHERE {where}"), *sites)


def states(home, *sites):
    return dict(short(query(home, "SELECT node, state FROM nodes"), *sites))


def problems(home, *sites):
    return dict(short(query(home, "SELECT url, problem FROM web_pages WHERE problem IS NOT NULL"), *sites))


def graph(home):
    """All that must be the same however a crawl was run."""
    return [
        query(home, f"SELECT {columns} ORDER BY ALL")
        for columns in (
            "node, label, state, ranked FROM nodes",
            "source, target, weight, ranked, found_on FROM links",
            "url, status, depth, outcome, problem, node, title, fields FROM web_pages",
        )
    ]


def plan_crawl(home, run_id=None, trigger="manual", **values):
    """As the plan task of a DAG run does."""
    [batch] = planned(home, WEB_CRAWL, WebCrawlOptions(**{"name": "web", **values}), run_id, trigger=trigger)
    return batch


def collect(batch, clock):
    runner.collect(batch, Pace(clock))
