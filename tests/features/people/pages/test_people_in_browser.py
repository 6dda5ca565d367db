"""The People page in a real browser."""

import networkx as nx
import pytest
from playwright.sync_api import expect

from tests.features.people.stores import mention, store
from tests.web.pages import export_as

pytestmark = pytest.mark.slow

MARKUP = '<img src="/nothing" onerror="top.ran = 1">'


@pytest.fixture
def page(tab, home):
    mentions = [
        *(mention("Ann Lee", "Bea Ray", f"2008-01-{day:02}", pattern="debates") for day in range(1, 13)),
        *(mention("Ann Lee", "Cy Poe", day) for day in ("2008-01-20", "2008-02-10", "2008-04-10")),
        mention("Ann Lee", MARKUP, "2008-04-11", 4, MARKUP, url=f"javascript:{MARKUP}", record_id=MARKUP),
        mention("Cy Poe", "Di Fox", "2008-04-12"),
    ]
    store(home, mentions)
    return tab


def places(page):
    read = "nodes => nodes.map(n => [n.dataset.name, [n.getAttribute('cx'), n.getAttribute('cy')]])"
    return dict(page.locator(".node:not([hidden])").evaluate_all(read))


def test_the_query_and_its_filters_change_the_graph(page):
    page.goto("people")
    edges = page.locator("#edges button")
    expect(edges).to_have_count(4)
    page.locator("#person").fill("lee")
    expect(page.locator("#names option")).to_have_count(1)
    page.locator("#person").fill("ann lee")
    page.keyboard.press("Enter")
    expect(edges).to_have_text(["Ann Lee – Bea Ray12", "Ann Lee – Cy Poe3", f"{MARKUP} – Ann Lee0.5"])
    expect(page.locator(".chart .main-svg:first-child")).to_have_count(4)
    heavy, light = (page.locator(f".node[data-name='{name}']") for name in ("Ann Lee", "Cy Poe"))
    assert float(heavy.get_attribute("r")) > float(light.get_attribute("r"))
    assert "heavy-node) 100" in heavy.get_attribute("style")
    assert "light-node" in light.get_attribute("style")

    page.get_by_role("slider", name="Weight per entry").fill("0.3")
    page.get_by_role("button", name="Apply").click()
    expect(edges).to_have_count(2)
    before = places(page)
    page.get_by_role("slider", name="Edge weight").click()
    expect(edges).to_have_count(1)
    assert places(page).items() < before.items()
    with page.expect_download() as download:
        export_as(page, "gexf")
    assert list(nx.read_gexf(download.value.path()).edges) == [("Ann Lee", "Bea Ray")]

    page.get_by_role("link", name="Clear all").click()
    expect(edges).to_have_count(4)
    page.get_by_label("Pattern").fill("and")
    page.get_by_label("From (UTC)").fill("2008-02-01")
    page.keyboard.press("Enter")
    expect(edges).to_have_text(["Ann Lee – Cy Poe2", "Cy Poe – Di Fox1"])
    page.locator(".node[data-name='Di Fox']").click()
    expect(edges).to_have_text(["Cy Poe – Di Fox1"])


def test_the_animation_plays_pauses_and_steps_with_nodes_in_their_places(page):
    page.clock.install()
    page.goto("people?person=Ann Lee")
    caption = page.locator("#caption")
    expect(caption).to_have_text("The whole span · 3 edges")
    assert page.locator("#timeline g").evaluate_all("bars => bars.map(b => +b.dataset.count)") == [2, 1, 0, 2]
    whole = places(page)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 600)
    page.locator("#speed").fill("5")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(4000)
    expect(caption).to_have_text("2008-01-01 to 2008-01-30 · 2 edges")
    page.clock.run_for(2000)
    page.get_by_role("button", name="Pause").click()
    page.clock.run_for(20_000)
    expect(caption).to_have_text("2008-01-31 to 2008-02-29 · 1 edge")
    assert places(page) == {name: whole[name] for name in ("Ann Lee", "Cy Poe")}
    page.get_by_role("button", name="Step forward").click()
    assert places(page) == {}
    page.get_by_role("button", name="Step back").click()
    expect(caption).to_contain_text("2008-01-31")
    page.get_by_role("button", name="Play").click()
    page.clock.run_for(60_000)
    expect(caption).to_contain_text("2008-03-31")
    expect(page.locator("#play")).to_have_text("Play")
    page.locator("#timeline .slot").first.click(force=True)
    expect(caption).to_contain_text("2008-01-01")


def test_an_edge_opens_by_keyboard_and_a_link_restores_the_view(page):
    page.goto("people?person=Ann Lee")
    evidence = page.locator("#evidence")
    page.locator("#edges button").first.press("Enter")
    expect(evidence).to_contain_text("Ann Lee debates Bea Ray on 2008-01-01.")
    evidence.get_by_role("link", name="Next").click()
    expect(evidence.locator("article")).to_have_count(2)
    expect(page.locator("#close")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#edges button").first).to_be_focused()

    page.locator("#timeline").press("End")
    page.locator("#colour").select_option("community")
    page.locator(".edge", has_text=MARKUP).dispatch_event("click")
    before = places(page)
    page.goto(page.locator("#permalink").get_attribute("href"))
    expect(page.locator("#caption")).to_contain_text("2008-03-31")
    expect(page.locator("#colour")).to_have_value("community")
    assert places(page) == before
    for place in ("h2", ".chip", "article p", ".source .id"):
        expect(evidence.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("main img, a[href^=javascript]")).to_have_count(0)
