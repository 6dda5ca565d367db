"""The pages inside a real Airflow, in a real browser."""

import re
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from crowdtrace import web
from crowdtrace.core.home import Home
from crowdtrace.orchestration.launcher import running_airflow
from crowdtrace.sandbox.server import picture
from crowdtrace.web.app import create_app
from crowdtrace.web.toolkit.navigation import all_pages
from tests.features.links.link_graphs import bring_text
from tests.features.people.stores import mention, store
from tests.orchestration.forms import log_in
from tests.support import NOON, post_row, query
from tests.web.pages import FROM_OUR_PAGES, export_as, fate, hold, publish, through_gate
from tests.web.watched import at, reply, verdict

pytestmark = pytest.mark.slow

MARKUP = '<script>top.ran = 1</script><img src="/nothing" onerror="top.ran = 1">'
# Short enough to be a chart's label, in which Plotly would make it a link.
LABEL = '<a href="/nothing">a</a>'
RUN_ID = "manual__2026-03-01T12:00:00+00:00"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("home"))
    account = {"platform": "test", "account_id": "a", "observed_at": NOON}
    through_gate(
        home,
        name="harvest",
        manifest={"source": LABEL},
        accounts=[{**account, "handle": LABEL, "display_name": MARKUP}],
        source_accounts=[{**account, "source": LABEL, "given_as": "a", "state": "ok"}],
        posts=[post_row("marked-up", text=MARKUP, like_count=9, repost_count=1, url="http://127.0.0.1/post")],
        post_media=[post_row("marked-up", position=1, url="javascript:top.ran = 1", alt_text=MARKUP)],
        comments=[post_row("marked-up", comment_id="c", text=MARKUP, author_handle=MARKUP)],
        likes=[post_row("marked-up", user_id="u", user_handle=MARKUP)],
    )
    (home.folder("images") / "saved.png").write_bytes(picture("saved"))
    for hours, said in ((1, f"{MARKUP} at first"), (2, MARKUP)):
        publish(
            home,
            name="watch",
            posts=[post_row("gone", text=said, listed_at=NOON, observed_at=at(hours))],
            post_media=[post_row("gone", position=1, alt_text=MARKUP)],
            saved_images=[post_row("gone", position=1, state="saved", file="images/saved.png")],
            watched_accounts=[{**account, "source": LABEL, "watched_since": NOON}],
            closed_gaps=[{**account, "started_at": at(3), "ended_at": at(50), "reason": MARKUP}],
            account_events=[{**account, "number": 1, "kind": "suspended", "evidence": [reply(MARKUP)]}],
            verdicts=[
                verdict("gone", "author", body=MARKUP, basis=MARKUP),
                verdict("repost", "author", original_id=MARKUP),
            ],
        )
    bring_text(home)
    return store(home, [mention(LABEL, "Ann Lee", "2008-05-01", sentence=MARKUP)])


@pytest.fixture(scope="module")
def airflow(home):
    with ExitStack() as running:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION", "True")
            airflow = running.enter_context(running_airflow(home, 0))
        yield airflow


@pytest.fixture
def page(browser, airflow):
    """A fresh visitor. The test fails if a page asks for anything outside Airflow, or one of ours errs."""
    faults = []

    def note_error(message):
        if message.type == "error" and message.location["url"].startswith(f"{airflow.url}/crowdtrace/"):
            faults.append(message.text)

    def note_request(request):
        if not request.url.startswith((f"{airflow.url}/", "data:", "blob:")) or "/nothing" in request.url:
            faults.append(request.url)

    with browser.new_context(base_url=airflow.url, color_scheme="light") as context:
        context.set_default_timeout(60_000)
        page = context.new_page()
        page.on("console", note_error)
        page.on("request", note_request)
        page.on("pageerror", lambda error: faults.append(error.stack))
        yield page
    assert faults == []


def test_every_route_refuses_a_visitor_who_is_not_logged_in(airflow):
    files = [file.name for file in Path(web.__file__).with_name("static").iterdir()]
    asked = [
        (method, re.sub(r"\{.*?\}", name, route.path))
        for route in create_app(lambda: None, "").routes
        for method in route.methods
        for name in (files if route.path.startswith("/static") else ["docs", "openapi.json"])
    ]
    assert {("GET", "/static/pages.css"), ("GET", "/overview"), ("POST", "/quality/docs/audit")} <= set(asked)
    assert {("GET", f"/evaluation{path}") for path in ("", "/report", "/figure", "/table")} <= set(asked)
    assert {("GET", f"/links{below}") for below in ("", "/node", "/download")} <= set(asked)
    with httpx.Client(base_url=f"{airflow.url}/crowdtrace", trust_env=False, timeout=60) as visitor:
        for method, path in asked:
            assert visitor.request(method, path, headers=FROM_OUR_PAGES).status_code == 401, path
            stale = visitor.request(method, path, headers={**FROM_OUR_PAGES, "Cookie": "_token=stale"})
            assert stale.status_code in (401, 403), path


def test_the_link_in_the_log_leads_through_the_login_to_the_report(page, airflow, home):
    batch = hold(home)
    page.goto(f"/crowdtrace/quality/{batch.id}")
    page.locator("input[name=username]").fill("viewer")
    page.locator("input[name=password]").fill(airflow.passwords["viewer"])
    page.locator("button[type=submit]").click()
    expect(page.locator("#outcome")).to_contain_text("This batch is held")
    expect(page.get_by_role("link", name="Overview")).to_be_visible()
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_viewer_can_read_but_not_decide(airflow, home):
    batch = hold(home)
    with airflow.api("viewer") as viewer:
        report = viewer.get(f"/crowdtrace/quality/{batch.id}").raise_for_status()
        assert 'method="post"' not in report.text
        for action in ("decision", "audit"):
            form = {"state": "released", "reason": "Why not"}
            refused = viewer.post(f"{report.url}/{action}", data=form, headers=FROM_OUR_PAGES)
            assert refused.status_code == 403
            assert "viewer may read these pages" in refused.text
    assert fate(batch) == ("held", None, None)


def test_the_side_bar_opens_each_page_in_airflows_theme(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/")
    for entry in all_pages():
        page.locator(f'a[href$="/plugin/crowdtrace-{entry.slug}"]').click()
        expect(frame.locator("h1")).to_have_text(entry.title)
        expect(frame.locator(".chart:not(:has(.main-svg))")).to_have_count(0)
    expect(frame.locator("html")).to_have_attribute("data-theme", "light")
    # The bar scrolls, which must not cut off its menus.
    page.get_by_test_id("nav-sidebar").get_by_role("button", name="User").click()
    expect(page.get_by_role("menuitem", name="Logout")).to_be_in_viewport()
    # Airflow keeps the user's choice here, and follows a change made in another tab.
    other = page.context.new_page()
    other.goto("/api/v2/version")
    other.evaluate("localStorage.setItem('theme', 'dark')")
    expect(frame.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_reload_keeps_the_view(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-deletions")
    frame.get_by_role("link", name="Gaps", exact=True).click()
    expect(frame.locator("#gaps")).to_be_visible()
    frame.get_by_label("Last day").fill("2026-03-01")
    frame.get_by_role("button", name="Apply").click()
    expect(page).to_have_url(re.compile("/deletions/gaps.*last_day=2026-03-01"))
    page.reload()
    expect(frame.locator("#gaps")).to_be_visible()
    expect(frame.get_by_label("Last day")).to_have_value("2026-03-01")
    # This view changes without loading a page.
    page.locator('a[href$="/plugin/crowdtrace-people"]').click()
    frame.locator("#edges button").click()
    expect(page).to_have_url(re.compile("edge=Ann"))
    page.reload()
    expect(frame.locator("#evidence article p")).to_have_text(MARKUP)


def test_collected_markup_shows_as_text_and_runs_nothing(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-overview")
    expect(frame.locator(".ytick text").first).to_have_text(LABEL)
    expect(frame.locator(".chart a, .legend a")).to_have_count(0)
    frame.get_by_role("link", name=MARKUP).click()
    frame.locator("#posts").get_by_role("link", name=MARKUP).click()
    for place in ("h1", "#post .text", "#post .media", "#comments .text", "#comments b", "#likes"):
        expect(frame.locator(place)).to_contain_text(MARKUP)
    expect(frame.locator("main script, main img, a[href^=javascript]")).to_have_count(0)
    assert page.evaluate("window.ran") is None
    frame.locator("a[rel~=external]").click()
    expect(frame.locator(".toast")).to_contain_text("new tab")


def test_markup_in_deletions_and_trends_shows_as_text_too(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-deletions")

    def shows_markup(*places):
        for place in places:
            expect(frame.locator(place).first).to_contain_text(MARKUP)
        expect(frame.locator("main script, main img[onerror], a[href='/nothing']")).to_have_count(0)

    for tab, place in (("Gaps", "#gaps"), ("Account events", "#events pre"), ("Removed reposts", "#reposts")):
        frame.get_by_role("link", name=tab, exact=True).click()
        shows_markup(place)
    frame.get_by_role("link", name="Rates and timing").click()
    expect(frame.locator("#accounts")).to_contain_text(LABEL)
    expect(frame.locator("#per-day .shapelayer path")).to_have_count(3)
    frame.get_by_role("link", name="Archive").click()
    frame.get_by_role("searchbox").fill(MARKUP)
    frame.get_by_role("button", name="Apply").click()
    expect(frame.get_by_role("link", name="Clear")).to_be_visible()
    shows_markup("#archive")
    frame.get_by_role("link", name="Show it").click()
    shows_markup("h1", "#post .text", "#post .media", "#episode-1 dl", "#episode-1 pre", "#edits")
    expect(frame.locator("#post img")).not_to_have_js_property("naturalWidth", 0)
    page.locator('a[href$="/plugin/crowdtrace-trending"]').click()
    frame.get_by_role("link", name="the newest posts").click()
    shows_markup("#trending")
    assert page.evaluate("window.ran") is None


@pytest.mark.parametrize(
    ("button", "state", "posts"), [("Release", "released", 1), ("Reject", "rejected", 0)]
)
def test_an_admin_decides_on_a_held_batch(page, airflow, home, button, state, posts):
    batch = hold(home, post_id=state, source=state)
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-quality")
    row = frame.locator("#batches tr", has_text=f"Import of {state}")
    expect(row).to_contain_text("set aside as faulty: 75%, expected at most 25%")
    row.get_by_role("link").click()
    frame.get_by_label("Reason").fill(MARKUP)
    frame.get_by_role("button", name=button).click()
    expect(frame.locator("#outcome")).to_contain_text(f"{state.title()} by admin")
    expect(frame.locator("#outcome")).to_contain_text(MARKUP)
    assert fate(batch) == (state, "admin", MARKUP)
    assert query(home, "SELECT count(*) FROM posts WHERE post_id = ?", [state]) == [(posts,)]


def test_a_run_and_its_tasks_have_a_tab_with_their_batches(page, airflow, home):
    hold(home, source="this run", run_id=f"metadata_harvest/{RUN_ID}#1")
    with airflow.api() as api:
        run = {"dag_run_id": RUN_ID, "logical_date": None}
        api.post("/api/v2/dags/metadata_harvest/dagRuns", json=run).raise_for_status()
    frame = log_in(page, airflow)
    for below in ("", "/tasks/plan_harvest"):
        page.goto(f"/dags/metadata_harvest/runs/{RUN_ID}{below}")
        page.locator('a[href*="/plugin/crowdtrace-"][href$="-report"]').click()
        expect(frame.locator("#batches td a")).to_have_text(["Import of this run"])
    frame.locator("#batches td a").click()
    expect(page).to_have_url(re.compile("#/quality/import-"))
    page.reload()
    expect(frame.locator("#outcome")).to_contain_text("This batch is held")


def test_the_people_page_fetches_and_downloads_within_the_frame(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-people")
    frame.locator("#edges button").click()
    expect(frame.locator("#evidence article p")).to_have_text(MARKUP)
    expect(frame.locator("#years .main-svg").first).to_be_visible()
    with page.expect_download() as download:
        export_as(frame, "edges.csv.zip")
    assert download.value.suggested_filename == "news.edges.csv.zip"


def test_the_links_page_draws_and_downloads_within_the_frame(page, airflow):
    frame = log_in(page, airflow)
    page.goto("/plugin/crowdtrace-links")
    expect(frame.locator("#drawing text")).to_have_count(5)
    with page.expect_download() as download:
        export_as(frame, "graphml")
    assert download.value.suggested_filename == "ring.graphml"
