"""A store with one of everything that the watch records, and an import beside it."""

from datetime import timedelta

from crowdtrace.core.time import END
from tests.support import NOON, configure, post_row
from tests.web.pages import publish

IMAGE = b"The bytes of an image"
# Each is something that the author of the post "regretted" wrote.
SECRETS = ("Secret regret", "Secret draft", "Secret alt", "secret.png")


def at(hours):
    return NOON + timedelta(hours=hours)


def account(account_id="a", **fields):
    return {"platform": "test", "account_id": account_id, "observed_at": NOON, **fields}


def reply(body):
    return {"url": "https://social.test/lookup", "status": 200, "received_at": "noon", "body": body}


def verdict(post_id, cause, certainty="confirmed", episode=1, body="{}", **fields):
    times = {"last_seen_at": at(40 + episode), "first_missing_at": at(40.5 + episode)}
    said = {"cause": cause, "certainty": certainty, "basis": f"Basis {episode}.", "evidence": [reply(body)]}
    return post_row(post_id, **{"episode": episode, **said, **times, **fields})


def fill(home):
    """Account a has ten posts from while it was watched, one from before, and one from its gap."""
    home = configure(home, sources=[{"name": "council", "watch": True, "harvest": False}])
    texts = {
        "regretted": "Secret regret about 北京",
        "removed": "Protest in 北京 today",
        "withheld": "Withheld protest",
        "unexplained": "Unexplained",
        "back": "Back in 北京",
        "twice": "Gone twice",
        "suspect": "Suspect",
        "standing": "Standing in 北京",
    }
    posts = [post_row(name, text=text, listed_at=at(1), repost_count=1) for name, text in texts.items()]
    posts += [post_row(f"next{number}", text="Next day", listed_at=at(20)) for number in range(2)]
    posts += [
        post_row("old", text="Old", listed_at=at(-48)),
        post_row("unseen", text="Gap", listed_at=at(11)),
    ]
    posts += [post_row("quiet", account_id="b", text="Quiet", listed_at=at(1))]
    watched = {
        "source": "council",
        "state": "active",
        "polls": 3,
        "watched_since": NOON,
        "polled_at": at(48),
        "due_by": END,
    }
    watch = {"name": "watch", "manifest": {"source": "council", "simulated": True}}
    drafts = [post_row("regretted", text="Secret draft"), post_row("standing", text="First wording")]
    publish(home, posts=drafts, **watch)
    (home.folder("images") / "saved.png").write_bytes(IMAGE)
    image = {"position": 1, "url": "https://social.test/secret.png"}
    publish(
        home,
        accounts=[account(name, handle=f"{name}.test", observed_at=at(1)) for name in "ab"],
        source_accounts=[account(name, source="council", given_as=name, state="ok") for name in "ab"],
        watched_accounts=[account(name, **watched) for name in "ab"],
        closed_gaps=[account(started_at=at(10), ended_at=at(15), reason="HTTP 503")],
        account_events=[account("b", number=1, kind="suspended", evidence=[reply("Suspended")])],
        posts=[{**post, "observed_at": at(40), "url": "https://bsky.app/x"} for post in posts],
        post_media=[post_row("regretted", kind="image", alt_text="Secret alt", **image)],
        saved_images=[
            post_row("regretted", state="saved", file="images/saved.png", **image),
            post_row("removed", state="saved", file="images/../crowdtrace.yaml", **image),
        ],
        comments=[post_row("standing", comment_id="regretted", author_id="a", text="Secret regret")],
        suspicions=[
            post_row("back", episode=1, conclusion="erased", seen_again_at=at(45)),
            post_row("twice", episode=1, conclusion="takedown", seen_again_at=at(42)),
            post_row("suspect", episode=1, last_seen_at=at(40), first_missing_at=at(41)),
        ],
        verdicts=[
            verdict("regretted", "author"),
            verdict("removed", "moderator", body='{"uri": "regretted", "text": "Secret regret"}'),
            verdict("withheld", "moderator", "presumed"),
            verdict("unexplained", "unknown", "presumed"),
            verdict("back", "author"),
            verdict("twice", "moderator", body="The first label"),
            verdict("twice", "unknown", "presumed", episode=2, body="The second lookup"),
            verdict("old", "moderator"),
            verdict("repost", "author", original_id="standing", conclusion="repost erased"),
            verdict("orphan", "unknown", "presumed", original_id="x", conclusion="original gone"),
        ],
        **watch,
    )
    imported = {"account_id": "w", "first_missing_at": None, "evidence": [{"file": "week1.csv", "line": 7}]}
    publish(
        home,
        manifest={"source": "weibo"},
        accounts=[account("w")],
        posts=[post_row(f"w{number}", account_id="w", text=f"北京 {number}") for number in range(4)],
        verdicts=[verdict("w0", "moderator", "presumed", **imported)],
    )
    return home
