"""The posts, accounts and gaps that the filters choose, and the figures that head each Deletions tab."""

import re
from dataclasses import dataclass

from crowdtrace.core.home import Home
from crowdtrace.core.time import utc_now
from crowdtrace.features.posts import (
    ACCOUNT_NAMES,
    OF_SOURCE,
    Selection,
    described_labels,
    read_choices,
    selecting,
)
from crowdtrace.platforms.registry import unobservable_on
from crowdtrace.store.sql import POSTED_AT, Connection, records, scalar
from crowdtrace.web.toolkit.paging import Row

ACCOUNT = "platform, account_id"
POST = f"{ACCOUNT}, post_id"
# The posts that came back and went again, with a new verdict or still without.
MISSED_AGAIN = f"""(
    SELECT {POST} FROM internal.suspicions s JOIN deletions d USING ({POST})
    WHERE seen_again_at IS NULL AND s.episode > d.episode
    UNION SELECT {POST} FROM posts JOIN deletions USING ({POST}) WHERE missing_at > restored_at
)"""

_POSTS = {
    "source": OF_SOURCE,
    "since": f"{POSTED_AT} >= $since",
    "until": f"{POSTED_AT} < $until",
}
_ACCOUNTS = {
    "source": f"""({ACCOUNT}) IN (
        SELECT ({ACCOUNT}) FROM source_accounts WHERE lower(source) = lower($source)
    )""",
}


@dataclass(frozen=True)
class Scope:
    choices: Row
    # Whether the store has a watched account, a deletion or a label, whatever the filters.
    begun: bool
    posts: int
    watched_accounts: int
    has_topic_posts: bool
    # The posts that are deleted now, by cause and certainty.
    deleted: dict[tuple[str, str], int]
    restored: int
    # The posts that a standing label hides, and that are not deleted.
    hidden: int
    suspects: dict[str, int]
    held_batches: list[str]
    gaps: Row
    # The accounts whose posts go at one age.
    cleanups: list[Row]
    simulated: list[str]
    polled_by_risk: list[str]
    # Those of the watched accounts, and whether none of these, nor an import, can tell who removed a post.
    platforms: list[str]
    causeless: bool


def read_scope(con: Connection, home: Home, selection: Selection) -> Scope:
    choose(con, selection)
    watching = {
        row[0] for row in con.execute("SELECT DISTINCT lower(source) FROM chosen_accounts").fetchall()
    }
    suspects = records(
        con,
        f"""SELECT state, count(*) AS posts, list(DISTINCT batch_id) AS batches
        FROM suspects SEMI JOIN missed_posts USING ({POST}) GROUP BY 1""",
    )
    deleted = con.execute("SELECT cause, certainty, count(*) FROM gone GROUP BY ALL").fetchall()
    of_topics = f"FROM topic_posts SEMI JOIN chosen_posts USING ({POST})"
    simulated = "SELECT DISTINCT source FROM batches SEMI JOIN chosen_posts USING (batch_id) WHERE simulated"
    platforms = [
        row[0]
        for row in con.execute(
            f"SELECT platform FROM chosen_accounts UNION SELECT platform {of_topics}"
        ).fetchall()
    ]
    return Scope(
        platforms=sorted(platforms),
        causeless=bool(platforms)
        and all("deletion_cause" in unobservable_on(platform) for platform in platforms)
        and all(cause == "unknown" for cause, *_ in deleted),
        choices=read_choices(con, selection.account),
        begun=scalar(
            con,
            "SELECT EXISTS (FROM internal.watching) OR EXISTS (FROM deletions) OR EXISTS (FROM post_labels) "
            "OR EXISTS (FROM account_labels)",
        ),
        posts=scalar(con, "SELECT count(*) FROM chosen_posts"),
        watched_accounts=scalar(con, "SELECT count(*) FROM chosen_accounts"),
        has_topic_posts=scalar(con, f"SELECT EXISTS ({of_topics})"),
        deleted={(cause, certainty): count for cause, certainty, count in deleted},
        restored=scalar(
            con,
            f"""SELECT count(*) FROM missed_posts
            SEMI JOIN deletions USING ({POST}) ANTI JOIN gone USING ({POST})
            ANTI JOIN {MISSED_AGAIN} USING ({POST})""",
        ),
        hidden=scalar(
            con,
            f"""SELECT count(*) FROM labelled_posts ANTI JOIN gone USING ({POST})
            SEMI JOIN (FROM {described_labels()} WHERE hides AND withdrawn_at IS NULL) USING ({POST})""",
        ),
        suspects={row["state"]: row["posts"] for row in suspects},
        held_batches=[batch for row in suspects if row["state"] == "held" for batch in row["batches"]],
        gaps=records(
            con,
            f"""SELECT count(*) AS gaps, count(*) FILTER (ended_at IS NULL) AS open,
                count(DISTINCT ({ACCOUNT})) AS accounts, coalesce(sum(hours), 0) AS hours
            FROM chosen_gaps""",
        )[0],
        cleanups=records(
            con,
            f"""FROM automatic_cleanups SEMI JOIN gone USING ({ACCOUNT})
            LEFT JOIN {ACCOUNT_NAMES} USING ({ACCOUNT}) ORDER BY at_that_age DESC, account_id""",
        ),
        simulated=sorted(row[0] for row in con.execute(simulated).fetchall()),
        polled_by_risk=[
            source.name
            for source in home.settings.sources
            if source.poll_by == "risk" and source.name.lower() in watching
        ],
    )


def choose(con: Connection, selection: Selection) -> None:
    """Leave `chosen_posts`, `chosen_accounts`, `chosen_gaps`, `missed_posts`, `labelled_posts` and `gone`.

    Matching every post by its id is slow, so it is done once, for those that ever went missing.
    """
    condition, parameters = selecting(con, selection, _POSTS)
    # A view takes no parameters.
    for name, value in parameters.items():
        con.execute(f"SET VARIABLE chosen_{name} = ?", [value])
    condition = re.sub(r"\$(\w+)", r"getvariable('chosen_\1')", condition)
    con.execute(
        f"""CREATE TEMP VIEW chosen_posts AS
        SELECT rowid AS place, *, {POSTED_AT} AS posted_at FROM posts WHERE {condition};

        CREATE TEMP TABLE missed_posts AS SELECT place, {POST}, posted_at FROM chosen_posts
        SEMI JOIN (SELECT {POST} FROM deletions UNION ALL SELECT {POST} FROM suspects) USING ({POST});

        CREATE TEMP TABLE labelled_posts AS
        SELECT {POST} FROM chosen_posts SEMI JOIN {described_labels()} USING ({POST});

        CREATE TEMP TABLE gone AS
        SELECT {POST}, place, cause, certainty FROM deletions JOIN missed_posts USING ({POST})
        WHERE restored_at IS NULL QUALIFY episode = max(episode) OVER (PARTITION BY {POST})"""
    )
    condition, parameters = selecting(con, selection, _ACCOUNTS)
    con.execute(f"CREATE TEMP TABLE chosen_accounts AS FROM watched_accounts WHERE {condition}", parameters)
    con.execute(
        f"""CREATE TEMP TABLE chosen_gaps AS
        SELECT *, greatest(started_at, $since) AS from_at,
            least(coalesce(ended_at, greatest($now, started_at)), $until) AS to_at,
            (epoch(to_at) - epoch(from_at)) / 3600 AS hours
        FROM watch_gaps SEMI JOIN chosen_accounts USING ({ACCOUNT}) WHERE from_at <= to_at""",
        {"since": selection.window.since, "until": selection.window.until, "now": utc_now()},
    )
