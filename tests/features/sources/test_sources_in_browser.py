"""The Sources pages in real Chromium: by keyboard alone, and under axe-core in each state that they have."""

import pytest
from playwright.sync_api import expect

from crowdtrace.core.home import Home
from tests.simulation import add_post
from tests.support import query
from tests.web.walk import serious_faults

pytestmark = pytest.mark.slow

LOOKS = (("light", 1280), ("dark", 390))


class Keyboard:
    def __init__(self, tab):
        self.tab, self.faults = tab, []

    def reach(self, control):
        expect(control).to_be_visible()
        self.tab.wait_for_load_state()
        for _ in range(300):
            if control.evaluate("control => control === document.activeElement"):
                return
            self.tab.keyboard.press("Tab")
        raise AssertionError(f"{control} never took the focus.")

    def type(self, label, text):
        self.reach(self.tab.get_by_label(label, exact=True).last)
        self.tab.keyboard.press("Control+a")
        self.tab.keyboard.type(text)

    def press(self, name, role="button"):
        self.reach(self.tab.get_by_role(role, name=name, exact=True))
        with self.tab.expect_navigation():
            self.tab.keyboard.press("Enter")

    def choose_file(self, label, file):
        self.reach(self.tab.get_by_label(label, exact=True))
        with self.tab.expect_file_chooser() as chooser:
            self.tab.keyboard.press("Space")
        chooser.value.set_files(file)

    def check(self, state):
        expect(self.tab.get_by_text("Loading")).to_have_count(0)
        for theme, width in LOOKS:
            self.tab.emulate_media(color_scheme=theme)
            self.tab.set_viewport_size({"width": width, "height": 900})
            self.faults += [f"{state}, {theme}: {fault}" for fault in serious_faults(self.tab)]


@pytest.fixture
def keys(browser, client):
    """Unlike `tab`, it lets a page have the status 400."""
    with browser.new_context(base_url=str(client.base_url)) as context:
        keys = Keyboard(context.new_page())
        keys.tab.on("pageerror", lambda error: keys.faults.append(error.stack))
        yield keys
    assert keys.faults == []


def test_a_source_from_its_form_to_its_removal(keys, home, airflow, sandbox, world, paper):
    for likes in (150, 30, 10, 6, 4):
        add_post(world, paper, likes=likes)
    tab = keys.tab
    tab.goto("")
    keys.check("first step")
    keys.type("Name", "news")
    keys.type("Accounts and lists", "paper.test\ntypo.test")
    keys.type("Server", sandbox.url)
    keys.type("Requests per second", "fast")
    keys.press("Save")
    expect(tab.get_by_label("Requests per second")).to_be_focused()
    keys.reach(tab.get_by_text("More settings"))
    tab.keyboard.press("Enter")
    keys.check("refused form")
    keys.type("Requests per second", "500")
    keys.press("Save")
    keys.press("Test")
    expect(tab.locator("#test")).to_contain_text("knows paper.test")
    keys.press("Start a harvest")
    expect(tab.locator("#runs")).to_contain_text("Waiting")
    keys.check("run under way")
    airflow.finish()
    expect(tab.locator(".toast")).to_have_text("Harvest: Done.")
    expect(tab.locator("#crawl .main-svg").first).to_be_visible()
    keys.reach(tab.locator("#crawl [name=requests]"))
    with tab.expect_navigation():
        tab.keyboard.type("3\n")
    expect(tab.locator("#crawl")).to_contain_text("90% with about 3 requests")
    assert len(airflow.asked) == 1, "Enter in the budget's field must spend nothing."
    keys.reach(tab.get_by_text("The curve’s figures"))
    tab.keyboard.press("Enter")
    keys.check("dry run")
    keys.press("Pause")
    assert Home(home.path).source("news").paused
    tab.goto("sources")
    keys.check("list")
    keys.press("news", "link")
    keys.press("Remove", "link")
    keys.check("removal")
    keys.press("Remove")
    assert Home(home.path).settings.sources == []


def test_an_upload_and_a_network(keys, home, airflow, tmp_path):
    file, large, tab = tmp_path / "survey.csv", tmp_path / "large.csv", keys.tab
    file.write_text("Nr,user,date,text\n1,ana,2024-04-03,<img src=x onerror=alert(1)>\n")
    with large.open("wb") as sparse:
        sparse.truncate(501 * 2**20)
    tab.goto("sources/uploads")
    keys.choose_file("File", large)
    expect(tab.get_by_label("File", exact=True)).to_have_js_property(
        "validationMessage", "That is more than the 500 MB that this form takes."
    )
    keys.choose_file("File", file)
    keys.check("upload form")
    keys.press("Upload and preview")
    keys.check("unreadable file")
    keys.reach(tab.get_by_label("post_id", exact=True))
    tab.keyboard.type("Nr")
    keys.press("Preview again")
    expect(tab.locator("#preview td").last).to_have_text("<img src=x onerror=alert(1)>")
    keys.press("Import")
    airflow.finish()
    expect(tab.locator("#runs")).to_contain_text("Published")
    keys.check("imported file")
    assert query(home, "SELECT post_id, account_id FROM posts") == [("1", "ana")]

    tab.goto("sources/network")
    keys.type("Name", "amplifiers")
    keys.press("Build")
    airflow.finish()
    expect(tab.locator("#runs")).to_contain_text("The store has no reposts")
    keys.check("failed network")
