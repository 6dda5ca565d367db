"""The studies on the public reference files, against figures that separate code computed."""

import pytest

from crowdtrace.core.home import Home
from tests.features.evaluation.nights import evaluate
from tests.features.imports.importing import run_import
from tests.support import query

pytestmark = pytest.mark.slow

# Nodes and edges, then their shares in a fifth of the posts, by likes and by comments.
SITES = {
    "beer": (729, 5246, 0.430727, 0.424895, 0.607682, 0.679947),
    "bicycles-meta": (288, 2019, 0.565972, 0.563645, 0.649306, 0.714215),
    "conlang-meta": (56, 310, 0.660714, 0.583871, 0.589286, 0.712903),
    "travel": (14_249, 265_974, 0.532037, 0.7782, 0.553513, 0.795206),
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory, real_data):
    home = Home(tmp_path_factory.mktemp("pages"))
    run_import(home, "posts", real_data / "facebook/all_pages_counts.csv.gz")
    for study in ("coverage", "prediction"):
        evaluate(home, study)
    return home


def test_the_coverage_of_the_facebook_pages(pages):
    def means(accounts):
        rows = query(
            pages,
            f"""SELECT policy, round(avg(interaction_share), 6), count(*) FROM coverage
            WHERE sample_share = 0.2 AND account_id IN ({accounts}) GROUP BY policy""",
        )
        return {policy: (mean, count) for policy, mean, count in rows}

    policies = ("likes", "comments", "chronological", "best_possible")
    assert [means("'whitehouse'")[policy][0] for policy in policies[:3]] == [0.636273, 0.590697, 0.192631]
    large = """SELECT account_id FROM evaluated_accounts WHERE posts >= 100
        AND account_id NOT IN ('bbcworldnews', 'ivillage', 'latenightwithjimmyfallon')"""
    expected = [(0.631843, 109), (0.552916, 109), (0.204416, 109), (0.632773, 109)]
    assert [means(large)[policy] for policy in policies] == expected
    reaching = f"""SELECT count(*) FROM coverage WHERE policy = 'likes' AND sample_share = 0.2
        AND interaction_share >= 0.75 AND account_id IN ({large})"""
    assert query(pages, reaching) == [(15,)]


def test_pages_that_repeat_others_are_named(pages):
    named = (
        "SELECT subject FROM evaluation_gaps WHERE study = 'coverage' AND missing LIKE '%another account%'"
    )
    repeats = ("bbcnews", "bbcworldnews", "ivillage", "todayshow")
    assert sorted(query(pages, named)) == [(f"facebook/{page}",) for page in repeats]


def test_the_statistics_of_the_facebook_pages(pages):
    """Against pandas, statsmodels 0.15 and scikit-posthocs 0.19, on the 112 pages with 100 posts or more."""
    fits = "SELECT predictor, round(r_squared, 6) FROM prediction_fits WHERE account_id = 'whitehouse'"
    expected = {"likes": 0.996308, "comments": 0.36216, "lifetime": 0.002298, "all three": 1}
    assert dict(query(pages, fits)) == expected
    rows = query(pages, "SELECT test, compared, statistic, p_value FROM statistical_tests WHERE axis IS NULL")
    tests = {(test, compared): rest for test, compared, *rest in rows}
    assert tests["friedman", "likes vs comments vs lifetime"] == pytest.approx(
        [222.017857, 6.157932e-49], rel=1e-6, abs=0
    )
    assert tests["nemenyi", "likes vs comments"] == pytest.approx([1.008929, 1.3045e-13], rel=0.01, abs=0)
    assert tests["cohens_d", "likes vs comments"][0] == pytest.approx(3.581515)
    sizes = "SELECT accounts, mean, sd, q1, median, q3 FROM descriptive_statistics WHERE measure = 'posts'"
    assert query(pages, sizes) == [pytest.approx((112, 2144.928571, 2514.094001, 296.5, 869, 3705.25))]


def test_the_networks_of_the_stack_exchange_sites(home, real_data):
    for site in SITES:
        run_import(home, "stackexchange", real_data / "stackexchange" / site)
    evaluate(home, "network")
    found = query(
        home,
        """SELECT account_id, [commenters, edges] || flatten(
            list([round(node_share, 6), round(edge_share, 6)] ORDER BY policy DESC))
        FROM coverage JOIN evaluated_accounts USING (account_id)
        WHERE sample_share = 0.2 AND policy IN ('likes', 'comments')
        GROUP BY account_id, commenters, edges""",
    )
    assert {site: tuple(figures) for site, figures in found} == SITES
    nodes = "SELECT account_id, sum(nodes) FROM degree_distributions WHERE policy = 'full' GROUP BY ALL"
    assert dict(query(home, nodes)) == {site: figures[0] for site, figures in SITES.items()}
    replayed = "SELECT subject FROM evaluation_metrics WHERE metric = 'edges_by_network_on_bluesky_fields'"
    assert {f"stackexchange/{site}" for site in SITES} <= {row[0] for row in query(home, replayed)}
