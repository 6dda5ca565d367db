"""A simulated blogosphere on loopback: three circles of blogs, each in the folders of one host."""

import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from crowdtrace.sandbox.server import Answer, LoopbackServer

Kind = Literal["list", "file", "gone", "shy", "shop"]

_CIRCLES = {
    "Harbour": "Tides Ferries Nets Lighthouse Gulls Boatyard Fog Piers Moorings Chandlery Swimmers Wrecks",
    "Kitchen": "Bread Pickles Soup Orchard Spices Leftovers Cheese Preserves Market Dumplings Foraging Tea",
    "Council": "Budget Minutes Planning Buses Schools Housing Ballots Libraries Bins Parks Potholes Rates",
}
# Each host's last blogs give the crawl something to report. The rest have their blogroll on the page.
_ODD_ONES: tuple[Kind, ...] = ("file", "gone", "shy", "shop")
_WITHIN_CIRCLE = 0.85


@dataclass
class Blog:
    url: str
    title: str
    kind: Kind
    roll: list["Blog"] = field(default_factory=list, repr=False)

    @property
    def can_be_crawled(self) -> bool:
        return self.kind in ("list", "file")


@contextmanager
def blogosphere() -> Iterator[list[Blog]]:
    with ExitStack() as running:
        hosts = [running.enter_context(_Host()) for _ in _CIRCLES]
        circles = [
            _circle(host, name, topics.split())
            for host, (name, topics) in zip(hosts, _CIRCLES.items(), strict=True)
        ]
        _link(circles)
        for host, circle in zip(hosts, circles, strict=True):
            host.publish(circle)
        yield [blog for circle in circles for blog in circle]


def _circle(host: "_Host", name: str, topics: list[str]) -> list[Blog]:
    kinds: list[Kind] = ["list"] * (len(topics) - len(_ODD_ONES))
    return [
        Blog(f"{host.url}/{topic.lower()}/", f"{name} {topic} (simulated)", kind)
        for topic, kind in zip(topics, [*kinds, *_ODD_ONES], strict=True)
    ]


def _link(circles: list[list[Blog]]) -> None:
    """Earlier blogs are more popular. Each names the next, so all are reached, and some name nobody else."""
    draw = random.Random(1)
    for number, circle in enumerate(circles):
        circle[0].roll += [circles[number - 1][0], *(blog for blog in circle if blog.kind != "list")]
        weights = [1 / place for place in range(1, len(circle) + 1)]
        *linking, dead_end = (blog for blog in circle if blog.kind == "list")
        for blog, following in zip(linking, [*linking[1:], dead_end], strict=True):
            blog.roll.append(following)
        for blog in (*linking, *(blog for blog in circle if blog.kind == "file")):
            for _ in range(draw.randint(2, 6)):
                among = circle if draw.random() < _WITHIN_CIRCLE else draw.choice(circles)
                blog.roll += draw.choices(among, weights)


class _Host(LoopbackServer):
    def __init__(self) -> None:
        super().__init__()
        self.files = {"/robots.txt": "User-agent: *\n"}

    def publish(self, circle: list[Blog]) -> None:
        for blog in circle:
            path, title = blog.url.removeprefix(self.url), f"<title>{blog.title}</title>"
            wordpress = f'{title}<meta name="generator" content="WordPress">'
            if blog.kind == "list":
                items = "".join(f'<li><a href="{other.url}">{other.title}</a></li>' for other in blog.roll)
                self.files[path] = f'{wordpress}<ul class="xoxo blogroll">{items}</ul>'
            elif blog.kind == "file":
                outlines = "".join(f'<outline htmlUrl="{other.url}"/>' for other in blog.roll)
                self.files[path] = wordpress
                self.files[f"{path}wp-links-opml.php"] = f"<opml><body>{outlines}</body></opml>"
            elif blog.kind == "shy":
                self.files["/robots.txt"] += f"Disallow: {path}\n"
            elif blog.kind == "shop":
                self.files[path] = title

    def answer(self, target: str) -> Answer:
        status, content = 200 if target in self.files else 404, self.files.get(target, "")
        return Answer(status, content.encode(), {"Content-Type": "text/html; charset=utf-8"})
