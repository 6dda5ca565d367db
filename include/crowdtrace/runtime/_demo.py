"""The demo: the real DAGs, under the real scheduler, on a simulated platform."""

import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from ruamel.yaml import YAML

from crowdtrace._errors import CrowdtraceError, InputError
from crowdtrace._home import Home
from crowdtrace._progress import show_progress
from crowdtrace._time import utc_now
from crowdtrace.runtime._airflow import DAG_IDS, Airflow, sole_user_of
from crowdtrace.sandbox._server import Sandbox
from crowdtrace.sandbox._world import World
from crowdtrace.store._store import reading

log = logging.getLogger(__name__)

BLOCKED = "blocked-on-purpose"
REQUESTS_PER_DAY = 900
# Handle, name, posts and median likes.
_NEWSROOMS = (
    ("harbour-gazette.sandbox.test", "Harbour Gazette (simulated)", 420, 30),
    ("valley-post.sandbox.test", "Valley Post (simulated)", 260, 14),
    ("night-desk.sandbox.test", "Night Desk (simulated)", 150, 22),
    ("civic-watch.sandbox.test", "Civic Watch (simulated)", 90, 6),
)
_FAULTY = "faulty-clock.sandbox.test"
_RUN_SECONDS = 600


@contextmanager
def demo_home(parent: Home) -> Iterator[tuple[Home, Sandbox]]:
    """A fresh home inside the user's, with settings that name only the sandbox."""
    folder = parent.path / "demo"
    marker = folder / "SIMULATED"
    with sole_user_of(parent.folder("locks", "demo")), Sandbox(_world()) as sandbox:
        if marker.exists():
            shutil.rmtree(folder)
        elif folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} holds files that the demo did not make. Move them, or use --home.")
        home = Home(folder)
        marker.write_text("All data here is simulated. Each start of the demo replaces this folder.\n")
        shared = {"base_url": sandbox.url, "requests_per_second": 100, "simulated": True}
        sources = [
            {
                "name": "newsrooms",
                "accounts": [row[0] for row in _NEWSROOMS],
                "requests_per_day": REQUESTS_PER_DAY,
            },
            {"name": BLOCKED, "accounts": [_FAULTY], "harvest": False, "crawl": False},
        ]
        YAML().dump({"sources": [{**source, **shared} for source in sources]}, home.settings_file)
        yield home, sandbox


def run_demo(airflow: Airflow, home: Home, sandbox: Sandbox) -> None:
    """Wait for each DAG's first run and for one that the gate must block, and verify what they stored."""
    expected = {**{(dag_id, "scheduled"): "success" for dag_id in DAG_IDS}, (DAG_IDS[0], "manual"): "failed"}
    states = dict.fromkeys(expected, "waiting")
    with airflow.api() as api, show_progress(lambda: _describe(states, sandbox), every_seconds=6):
        trigger = {"dag_run_id": BLOCKED, "logical_date": None, "conf": {"source": BLOCKED}}
        note = "Fails on purpose: the simulated server garbles dates, so the quality gate holds the batch."
        api.post(f"/api/v2/dags/{DAG_IDS[0]}/dagRuns", json={**trigger, "note": note}).raise_for_status()
        give_up_at = time.monotonic() + _RUN_SECONDS
        while not set(states.values()) <= {"success", "failed"} and time.monotonic() < give_up_at:
            time.sleep(2)
            airflow.check_alive()
            for run in api.get("/api/v2/dags/~/dagRuns").raise_for_status().json()["dag_runs"]:
                if (run["dag_id"], run["run_type"]) in states:
                    states[run["dag_id"], run["run_type"]] = run["state"]
    if states != expected:
        raise CrowdtraceError(f"The demo's runs went wrong. {_describe(states, sandbox)} See {airflow.logs}.")
    _verify(home, sandbox)


def _world() -> World:
    world, now = World(), utc_now()
    for handle, name, posts, median_likes in _NEWSROOMS:
        world.populate(handle, posts, days=60, median_likes=median_likes, now=now).name = name
    faulty = world.populate(_FAULTY, 60, days=30, median_likes=3, now=now - timedelta(days=1))
    for post in faulty.posts[::3]:
        post.garbled = True
    return world


def _describe(states: dict[tuple[str, str], str], sandbox: Sandbox) -> str:
    runs = ", ".join(
        f"{BLOCKED if kind == 'manual' else dag}: {state}" for (dag, kind), state in states.items()
    )
    return f"{runs}. {len(sandbox.calls):,} simulated requests."


def _verify(home: Home, sandbox: Sandbox) -> None:
    world = sandbox.world
    with reading(home) as con:
        posts = {row[0] for row in con.execute("SELECT post_id FROM posts").fetchall()}
        crawled = con.execute(
            """SELECT post_id,
                (SELECT count(*) FROM comments c WHERE c.post_id = p.post_id),
                (SELECT count(*) FROM likes l WHERE l.post_id = p.post_id)
            FROM post_crawls p WHERE state = 'complete'"""
        ).fetchall()
        held = con.execute("SELECT source FROM batches WHERE state = 'held'").fetchall()

    def truth(post_id: str) -> tuple[str, int, int]:
        post = world.posts[post_id]
        replies = list(post.thread())
        return post_id, len(replies), sum(len(liked.likes) for liked in (post, *replies))

    simulated = {post.uri for handle, *_ in _NEWSROOMS for post in world.person(handle).posts}
    findings = {
        "the stored posts are not the simulated ones": posts != simulated,
        "no post was crawled": not crawled,
        "a crawled post lacks likes or comments": any(row != truth(row[0]) for row in crawled),
        "the gate did not hold exactly the faulty batch": held != [(BLOCKED,)],
    }
    if failed := [finding for finding, found in findings.items() if found]:
        raise CrowdtraceError(f"The demo's check failed: {'; '.join(failed)}.")
    log.info(
        "Checked against the sandbox: %s posts harvested, %d crawled in full.",
        f"{len(posts):,}",
        len(crawled),
    )
