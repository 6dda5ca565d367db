"""The Links page in a real browser."""

import csv
import io

import networkx as nx
from playwright.sync_api import expect

from tests.features.links.link_graphs import bring_text
from tests.web.pages import export_as

MARKUP = '<img src="/nothing" onerror="top.ran = 1">'
# Short enough to be a chart's label, in which Plotly would make it a link.
LINK = '<a href="/nothing">a</a>'


def as_csv(*rows):
    csv.writer(written := io.StringIO()).writerows(rows)
    return written.getvalue()


def test_the_graph_is_drawn_and_explored_and_names_stay_text(tab, home):
    page = tab
    edges = as_csv(("source", "target"), ("a", LINK), ("b", LINK), (MARKUP, LINK), (LINK, "a"), ("b", MARKUP))
    camps = {LINK: MARKUP, "a": MARKUP, "b": "other", MARKUP: "other"}
    nodes = as_csv(
        ("id", MARKUP, "url"), *((node, camp, f"javascript:{node}") for node, camp in camps.items())
    )
    bring_text(home, edges, nodes)
    page.goto("links")
    expect(page.locator(".chart .main-svg:first-child")).to_have_count(8)
    best, same_camp, other = (page.locator(f"circle[data-name='{name}']") for name in (LINK, "a", "b"))
    assert float(best.get_attribute("r")) > 2 * float(other.get_attribute("r"))
    fills = [node.evaluate("node => getComputedStyle(node).fill") for node in (best, same_camp, other)]
    assert fills[0] == fills[1] != fills[2]
    expect(page.locator("#drawing text").first).to_have_text(LINK)
    inked = "c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)"
    assert page.locator("#drawing canvas").evaluate(inked)
    for place in ("#ranking", "#groups select"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    page.locator("#against .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(LINK)
    expect(page.locator("main img, .chart a")).to_have_count(0)

    with page.expect_download() as download:
        export_as(page, "gexf")
    assert set(nx.read_gexf(download.value.path())) == set(camps)

    page.goto("links?q=B")
    expect(page.locator("circle.found")).to_have_attribute("data-name", "b")
    expect(page.locator("#drawing text.chosen")).to_have_text("b")
    page.goto("links")
    expect(page.locator("#drawing text").first).to_have_text(LINK)

    across = best.get_attribute("cx")
    page.get_by_role("button", name="Zoom in").click()
    expect(best).not_to_have_attribute("cx", across)
    page.get_by_role("button", name="Zoom out").click()
    expect(best).to_have_attribute("cx", across)
    same_camp.hover()
    expect(page.locator("#drawing text")).to_have_text(["a", LINK])
    best.click()
    expect(page.locator("h1")).to_contain_text(LINK)
    for place in ("#incoming", "#attributes"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("main img, a[href^=javascript], a[href='/nothing']")).to_have_count(0)
