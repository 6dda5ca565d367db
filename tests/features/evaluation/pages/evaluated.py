"""A home that the real studies have evaluated on two nights, with figures that can be worked out."""

from datetime import timedelta

from crowdtrace.core.time import utc_now
from crowdtrace.features.evaluation import EvaluationOptions
from crowdtrace.features.evaluation.stages import run_evaluation
from tests.support import NOON, post_row
from tests.web.pages import publish

# Markup for a page, a formula for a spreadsheet and for Matplotlib, and a character that XML cannot hold.
HOSTILE = '=$\\x$<img src=/nothing onerror="top.ran=1">\x01'
SITE = f"stackexchange/{HOSTILE}"
EARLIER = NOON.date()


def fill(home):
    """Each page's top fifth holds 80% of its interactions, until the last page adds a flat hundred."""
    pages = [f"page{number}" for number in range(5)]
    posts = [
        post_row(
            n,
            account_id=page,
            created_at=NOON - timedelta(hours=n),
            like_count=(15 + n % 2 * 2 if n < 20 else 1) * 10 - n % (3 + number),
            comment_count=n % (3 + number),
        )
        for number, page in enumerate(pages)
        for n in range(100)
    ]
    publish(home, posts=posts, accounts=[_account("test", page) for page in pages])

    # The most liked of five questions has 4 of the 8 commenters, and 6 of the 8 links.
    threads, site = ["abcd", "ae", "fg", "h", ""], {"platform": "stackexchange", "account_id": HOSTILE}
    publish(
        home,
        manifest={"simulated": True},
        accounts=[_account(**site)],
        posts=[post_row(n, like_count=9 - n, comment_count=len(t), **site) for n, t in enumerate(threads)],
        comments=[
            post_row(n, comment_id=f"{n}{user}", author_id=user, like_count=0, **site)
            for n, thread in enumerate(threads)
            for user in thread
        ],
    )
    list(run_evaluation(home, EvaluationOptions(studies=["coverage", "persons"], night=EARLIER)))
    later = {"account_id": pages[-1], "created_at": NOON + timedelta(days=9), "observed_at": utc_now()}
    publish(home, posts=[post_row(n, like_count=40, comment_count=0, **later) for n in range(100, 200)])
    list(run_evaluation(home, EvaluationOptions(studies=["coverage", "prediction", "network"])))
    return home


def _account(platform, account_id):
    return {"platform": platform, "account_id": account_id, "handle": account_id, "observed_at": NOON}
