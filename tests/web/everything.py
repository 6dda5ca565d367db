"""A home with something on every page."""

import io

from crowdtrace.core.time import utc_now
from crowdtrace.features.imports.uploads import keep_upload
from crowdtrace.features.sources.previews import make_preview
from tests.features.evaluation.pages import evaluated
from tests.features.links.link_graphs import NODES, bring_text
from tests.features.people.stores import mention, store
from tests.support import NOON, post_row
from tests.web import watched
from tests.web.pages import publish, through_gate


def fill(home):
    evaluated.fill(home)
    home = watched.fill(home)
    stream = {"source": "council", "kind": "accounts", "address": "ws://127.0.0.1/stream"}
    spans = [
        watched.account(started_at=watched.at(hours), ended_at=watched.at(hours + 2), **stream)
        for hours in (30, 35)
    ]
    publish(home, name="watch", manifest={"source": "council"}, stream_spans=spans)
    store(home, [mention("Ann Lee", other, f"2008-0{n}-01") for n, other in enumerate(("Bo Ng", "Cy Oz"), 1)])
    bring_text(home, nodes=NODES)
    bring_text(home, nodes=NODES, edges="source,target\na,b\nb,c\nc,a\nd,e\n")
    now = {"account_id": "news", "observed_at": utc_now()}
    shy = {"platform": "test", "account_id": "shy", "observed_at": NOON}
    publish(
        home,
        accounts=[{**shy, "handle": "shy.test", "opted_out": True}, {**shy, **now, "handle": "news.test"}],
        posts=[
            post_row("shy", account_id="shy", text="Shy words"),
            post_row("ferry", text="No #ferry today", created_at=utc_now(), like_count=999, **now),
            *(
                post_row(f"quote{n}", quoted_id=of, created_at=utc_now(), **now)
                for n, of in enumerate(("ferry", "x"))
            ),
        ],
        post_tags=[post_row("ferry", tag=f"ferry{n or ''}", **now) for n in range(7)],
        post_labels=[post_row("ferry", labeler="did:plc:moderation", value="!hide", applied_at=NOON, **now)],
        post_links=[post_row("ferry", url="https://port.example/a", domain="port.example", **now)],
        post_mentions=[post_row("ferry", handle="port.test", user_id="port", **now)],
        reposts=[post_row("ferry", user_id="fan", user_handle="fan.test", **now)],
    )
    through_gate(
        home,
        posts=[post_row(n, text="Counted below zero", like_count=-1) for n in ("bad1", "bad2")],
        faulty=3,
    )
    table = io.BytesIO(b"id,account,text,date,likes\n1,port,The ferry is back,2026-03-01,5\n")
    make_preview(home, keep_upload(home, "posts", [("posts.csv", table)], None, "ada"), {"read_as": "posts"})
    return home
