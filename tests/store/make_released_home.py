"""Writes released_home.tar.xz, with simulated data. Run it with the Python of a checkout of 1da611a."""

import json
import os
import signal
import subprocess
import sys
import tarfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from crowdtrace.sandbox._server import Sandbox
from crowdtrace.sandbox._world import World

# The command, killed when the named method of the journal or of a batch has returned this often.
DYING = """
import itertools, os, pkgutil, sys
from crowdtrace.cli._main import main
owner, name, last = pkgutil.resolve_name(sys.argv.pop(1)), sys.argv.pop(1), int(sys.argv.pop(1))
original, calls = getattr(owner, name), itertools.count(1)
def fatal(*arguments):
    original(*arguments)
    if next(calls) == last:
        os.kill(os.getpid(), 9)
setattr(owner, name, fatal)
main()
"""


def run(expected_code, *arguments, program=("-m", "crowdtrace")):
    assert (
        subprocess.run([sys.executable, *program, "--home", "home", *arguments]).returncode == expected_code
    )


def fill():
    world = World()
    paper, posted_at = world.person("paper.test"), datetime.now(UTC) - timedelta(days=3)
    for number in range(6):
        post = world.post(paper, f"Post {number}", posted_at)
        post.likes += [(world.person(f"fan{n}.test"), posted_at) for n in range(10 - number)]
    Path("home").mkdir()
    Path("posts.csv").write_text("id,date,likes\n1,2024-01-01,5\n2,soon,5\n3,later,5\n4,never,5\n")
    Path("edges.csv").write_text("source,target\na,b\nb,c\nc,\nd,\ne,\n")
    with Sandbox(world) as sandbox:
        source = {"name": "news", "accounts": ["paper.test"], "requests_per_second": 2, **sandbox.settings}
        Path("home/crowdtrace.yaml").write_text(json.dumps({"sources": [source]}))
        run(0, "crawl", "--requests", "3")
        run(1, "import", "posts", "posts.csv", "--platform", "test")
        run(1, "import", "graph", "edges.csv")
        run(
            -signal.SIGKILL,
            "crawl",
            program=("-c", DYING, "crowdtrace.store._journal.Journal", "append", "2"),
        )


if __name__ == "__main__":
    archive = Path(__file__).resolve().with_name("released_home.tar.xz")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        fill()
        with tarfile.open(archive, "w:xz") as tar:
            tar.add("home", filter=lambda member: member.replace(uname="", gname="", deep=False))
