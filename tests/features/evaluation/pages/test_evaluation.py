import csv
import io
import re
from xml.etree import ElementTree

import pytest
from markupsafe import Markup
from PIL import Image
from playwright.sync_api import expect

from crowdtrace.core.home import Home
from crowdtrace.features.evaluation.metrics import METRICS
from crowdtrace.features.evaluation.pages.queries import TABLES
from tests.features.evaluation.nights import evaluate
from tests.features.evaluation.pages.evaluated import EARLIER, HOSTILE, SITE, fill
from tests.simulation import add_post, crawl, harvest, source_on
from tests.support import NOON, configure, query
from tests.web.pages import follow, part, publish, rows, text


@pytest.fixture(scope="module")
def evaluated_home(tmp_path_factory):
    return fill(Home(tmp_path_factory.mktemp("evaluated")))


@pytest.fixture
def evaluated(client, evaluated_home, monkeypatch):
    monkeypatch.setenv("CROWDTRACE_HOME", str(evaluated_home.path))
    return client


def get(client, path="", **parameters):
    return client.get(f"evaluation{path}", params=parameters).raise_for_status()


def said(page, section):
    return Markup(part(page, section)).striptags()


def test_the_answer_comes_first_and_sums_the_real_accounts(evaluated, evaluated_home):
    page = get(evaluated, target="50")
    assert re.findall(r'<section[^>]* id="([\w-]+)"', page.text)[:2] == ["answer", "budget"]
    assert not re.search("SD|χ²|±", said(page, "answer") + said(page, "budget"))
    [(requests, posts, whole)] = query(
        evaluated_home,
        """SELECT sum(r.requests), sum(r.posts), sum(a.requests) FROM recommendations r
        JOIN evaluated_accounts a USING (night, study, platform, account_id)
        WHERE night > ? AND goal = 'interactions' AND target = 0.5 AND NOT simulated""",
        [EARLIER],
    )
    assert said(page, "answer") == (
        "What you have 600 posts They are imported, and have 24,000 interactions by their counts. "
        "What you are missing Not known Crowdtrace did not collect these posts, and cannot tell what their "
        f"files lack. The budget for 50% At least {requests} requests They reach 50% of each account's "
        f"interactions, with {posts} posts, if nothing is crawled yet. A complete crawl takes at least "
        f"{whole:,}."
    )
    assert "The sums leave out 1 simulated account." in said(page, "budget")
    assert ">Simulated<" in part(get(evaluated, account=SITE), "budget")
    assert said(get(evaluated, "/report", target="50"), "answer") == said(page, "answer")


def test_the_answer_tells_what_is_stored_and_where_ranking_saves_nothing(client, home, sandbox, world):
    # Each request buys 100 likes of the flat account, in any order. Of the other's, one buys 91 of 100.
    flat, steep = world.person("flat.test"), world.person("steep.test")
    for author, counts in ((flat, [100, 100, 100, 100]), (steep, [91, *[1] * 9])):
        for likes in counts:
            add_post(world, author, likes=likes)
    configure(home, sources=[source_on(sandbox, flat, name="flat"), source_on(sandbox, steep, name="steep")])
    harvest(home, source="flat")
    crawl(home, source="steep")
    evaluate(home, "coverage")

    page = get(client)
    assert "What you have 20% 100 of the 500 likes and comments" in said(page, "answer")
    assert "What you are missing 400 likes and comments, in 4 posts." in said(page, "answer")
    assert "At least 4 requests They reach 75% of each account's interactions, with 4 posts" in said(
        page, "answer"
    )
    assert "It saves none for 1 of the 2 accounts: flat.test." in said(page, "budget")
    assert "1 of the 2 collected accounts has reached the goal" in said(page, "budget")
    # Ranked, the two take 3 and 0.82 requests. At random, the second takes 7 to 9.
    assert 60 < int(re.search(r"Ranking saves (\d+)%", said(page, "budget"))[1]) < 70
    # Half of the requests buy 200 of 400 likes, and 95 of 100.
    assert re.search(r'class="series-1" points="0.0,100.0 [^"]* 50.0,41.0 ', part(page, "budget"))
    assert "Ranking saves no requests here." in said(get(client, account=f"bluesky/{flat.did}"), "budget")


def test_each_figure_has_its_basis_and_stands_beside_the_papers(evaluated):
    page = get(evaluated)
    # Four pages at 80%, and one at (3200 + 20 * 40) / 8000.
    assert ["likes", "74.0% ± 13.4", "about 75%"] in rows(page, "figure-2")
    assert "Basis: advertised counts. Interactions: likes and comments." in part(page, "figure-2")
    assert ["all three", "1 by definition", "0.86 ± 0.24"] in rows(page, "figure-1")
    assert [row[2] for row in rows(page, "figure-1") if "Friedman" in row[0]] == ["299.73"]
    by_likes = [row[1:] for row in rows(page, "figure-3") if row[0] == "likes"]
    assert by_likes[:2] == [["50.0%", "over 75%"], ["75.0%", "over 75%"]]
    for figure in ("figure-3", "figure-4"):
        assert "Basis: complete crawl." in part(page, figure)
        assert ">Simulated<" in part(page, figure)
    assert ">Simulated<" not in part(page, "figure-2")
    # Only the last page's top fifth has any: 20 of its 180.
    assert "the top 20% by likes holds 2.2% of the quiet posts" in part(page, "bias")


def test_an_account_has_its_own_figures_and_advice_and_lacks_what_it_cannot_show(evaluated):
    page = follow(evaluated, get(evaluated), "page0")
    assert ["likes", "80.0%", "about 75%"] in rows(page, "figure-2")
    # Half of 4,000 interactions takes 10 posts of 170, and 2 of 150.
    goal, budget, _ = rows(page, "recommendations")[0]
    assert (goal, budget.split(",")[0], budget[-14:]) == ("50% of interactions", "likes", "12 posts (12%)")
    assert "This needs a complete crawl" in part(page, "figure-3")
    assert "a ranked sample cannot show what it missed" in part(page, "missing")
    assert "No account named nobody was measured" in text(get(evaluated, account="nobody"))


def test_a_regression_is_flagged_on_its_night_only(evaluated):
    page = get(evaluated)
    assert any(
        re.match(r"page4: Interactions by likes: 50.0% .* against 80.0% on earlier nights", words)
        for _, words in rows(page, "regressions")
    )
    assert 'aria-label="From 80.0% to 74.0% in 2 nights"' in part(page, "trends")
    summary = dict(rows(page, "summary"))
    assert f"From the night of {EARLIER}" in summary["Persons"]
    assert "<p>A ranked sample is biased" in part(page, "summary")
    assert summary["Deletions"] == "This study has not run yet."
    earlier = get(evaluated, night=EARLIER)
    assert "Regressed" not in earlier.text
    assert ["likes", "80.0%", "about 75%"] in rows(earlier, "figure-2")
    assert "Nothing was evaluated by that night" in text(get(evaluated, night="2020-01-01"))


def test_every_recorded_metric_is_defined(evaluated_home):
    recorded = {metric for (metric,) in query(evaluated_home, "SELECT metric FROM evaluation_metrics")}
    assert len(recorded) > 25
    assert recorded <= METRICS.keys()


def test_rounding_never_claims_all_or_nothing():
    shown = map(METRICS["verdicts_restored"].show, (0, 0.0001, 0.9999, 1))
    assert list(shown) == ["0.0%", "<0.1%", ">99.9%", "100.0%"]


def test_a_downloaded_figure_carries_its_basis_and_any_name_as_text(evaluated):
    drawing = ElementTree.fromstring(get(evaluated, "/figure", number=4, of=SITE, format="svg").content)
    words = " ".join(" ".join(drawing.itertext()).split())
    assert f"SIMULATED DATA. Figure 4. Whether a sample keeps the network's degrees: {HOSTILE[:-1]}." in words
    assert "Basis: complete crawl." in words
    png = get(evaluated, "/figure", number=1, of="advertised counts", format="png")
    assert (png.headers["Content-Type"], Image.open(io.BytesIO(png.content)).format) == ("image/png", "PNG")


def test_every_table_downloads_with_its_text_inert(evaluated):
    tables = {}
    for name in TABLES:
        content = get(evaluated, "/table", name=name).content.decode("utf-8-sig")
        tables[name] = list(csv.DictReader(io.StringIO(content)))
        assert not any(cell.startswith("=") for row in tables[name] for cell in row.values())
    wanted = {"policy": "likes", "axis": "posts", "sample_share": "0.2"}.items()
    (point,) = (row for row in tables["network_curves"] if wanted <= row.items())
    assert (point["name"], point["edge_share"], point["simulated"]) == (f"'{HOSTILE}", "0.75", "True")


def test_estimates_doubted_verdicts_and_moves_show_with_their_labels(client, home):
    def found(study, figures, **tables):
        stamp = {"night": EARLIER, "study": study, "observed_at": NOON}
        tables |= {"evaluations": [{"note": HOSTILE}], "evaluation_metrics": figures}
        stamped = {name: [{**stamp, **row} for row in listed] for name, listed in tables.items()}
        publish(home, name="evaluate", **stamped)

    def figure(subject, metric, value, basis):
        interval = {"low": value / 2, "high": value * 2}
        return dict(subject=subject, metric=metric, value=value, basis=basis, simulated=True, **interval)

    audited = {name: 4000 for name in METRICS if name.startswith(("estimated_", "audit_"))}
    audited |= {"estimated_share_crawled": 0.4, "audit_posts_drawn": 40}
    found("audit", [figure("test/a", *pair, "audit sample") for pair in audited.items()])
    post = {"source": "news", "platform": "test", "account_id": "a", "episode": 1, "cause": "author"}
    rechecks = [{**post, "post_id": HOSTILE, "outcome": "back"}, {**post, "post_id": "2", "outcome": "holds"}]
    found("deletions", [figure("news", "verdicts_holding", 0.5, "sampled")], verdict_rechecks=rechecks)
    moves = [{"graph": "blogs", "node": HOSTILE, "place_before": None, "place": 2}]
    found("links", [figure("blogs", "nodes_new", 1, "crawled graph")], rank_moves=moves)

    page, report = get(client), get(client, "/report")
    estimate = ["test/a Simulated", "40 of 4,000", "40.0% 20.0% to 80.0%", *["4,000 2,000 to 8,000"] * 3]
    assert rows(page, "estimates") == rows(report, "estimates") == [estimate]
    assert rows(page, "trends") == [["The post is back", f"{HOSTILE} Simulated"]]
    assert rows(page, "trends-links") == [[HOSTILE, "not ranked → 2"]]
    assert "<img" not in page.text + report.text
    # A report is for sharing, so it names no post that was deleted.
    assert "onerror" not in part(report, "trends")


def test_with_no_data_it_says_what_is_missing(client, home):
    assert client.get("evaluation/report").status_code == 404
    for study in ("coverage", "network"):
        evaluate(home, study)
    for page in (get(client), get(client, "/report")):
        assert rows(page, "missing") == [
            ["Coverage, network", "There are no posts yet. Harvest a source, or import a file."]
        ]
        assert "The prediction study has not run yet" in part(page, "figure-1")
        assert "<img" not in page.text


@pytest.mark.parametrize(
    ("address", "status", "message"),
    [
        ("?night=soon", 400, "Night (UTC) Input should be a valid date"),
        ("?target=33", 400, "Goal to reach Input should be '50'"),
        (f"?page={10**30}&night=9999-12-31", 200, "page4"),
        ("/figure?number=5&of=x", 400, "number: Input should be less than or equal to 4"),
        ("/figure?number=3&of=test/page0", 404, "no figure 3 of 'test/page0'"),
        ("/figure?number=1&of=%00", 404, "no figure 1"),
        ("/table?name=posts", 404, "There is no table 'posts'"),
    ],
)
def test_an_odd_address_gets_a_clear_page(evaluated, address, status, message):
    page = evaluated.get(f"evaluation{address}")
    assert page.status_code == status
    assert message in text(page)


def test_in_a_browser_names_stay_text_and_the_report_needs_no_server(browser, evaluated, tmp_path):
    faults, asked = [], []

    def check(page, figures):
        drawn = page.locator("img").evaluate_all("images => images.map(image => image.naturalWidth > 0)")
        assert drawn == [True] * figures
        expect(page.locator("#figure-3 h3")).to_contain_text(HOSTILE)
        expect(page.locator("#recommendations")).to_contain_text(HOSTILE)
        assert page.evaluate("window.ran") is None

    with browser.new_context(base_url=str(evaluated.base_url)) as context:
        page = context.new_page()
        page.set_default_timeout(120_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("request", lambda request: asked.append(request.url))
        page.goto("evaluation")
        check(page, 4)
        with page.expect_download() as download:
            page.get_by_role("link", name="Download the report").click()
        assert re.fullmatch(r"evaluation-[\d-]{10}\.html", download.value.suggested_filename)
        download.value.save_as(report := tmp_path / "report.html")

        page.get_by_label("Account").first.select_option(SITE)
        with page.expect_navigation():
            page.get_by_role("button", name="Apply").click()
        # Five posts are too few for figure 1.
        check(page, 3)

        asked.clear()
        page.goto(report.as_uri())
        check(page, 4)
        expect(page.locator("script, link, a")).to_have_count(0)
        assert [url for url in asked if not url.startswith("data:")] == [report.as_uri()]
    assert faults == []
