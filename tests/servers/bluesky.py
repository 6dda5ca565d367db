"""Bluesky's own server software as a stage. Nothing shows in the AppView for certain before `settle`."""

import json
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from crowdtrace.core.time import utc_now
from tests.platforms.stage import Account, Stage
from tests.servers.processes import INSTALLED, program, running, running_postgres, running_redis
from tests.servers.proxy import CountingProxy


@contextmanager
def running_bluesky():
    with ExitStack() as started:
        # Not one of pytest's folders, which the user that runs PostgreSQL may be unable to enter.
        folder = Path(started.enter_context(tempfile.TemporaryDirectory(prefix="crowdtrace-servers-")))
        settings = {
            "packages": str(INSTALLED / "bluesky"),
            "postgres": started.enter_context(running_postgres(folder)),
            "maxThreadDepth": BlueskyNetwork.max_thread_depth,
        }
        # Nothing is inherited, as the services read many settings from the environment.
        environment = {
            "NODE_ENV": "development",
            "REDIS_HOST": started.enter_context(running_redis(folder)),
            "TMPDIR": str(folder),
        }
        command = [program("node"), Path(__file__).with_name("network.mjs"), json.dumps(settings)]
        log = folder / "network.log"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        node = started.enter_context(
            running(command, log, lambda process: process.stdin.close(), env=environment, **pipes)
        )

        def send(command, **given):
            print(json.dumps({"command": command, **given}), file=node.stdin, flush=True)
            answer = json.loads(node.stdout.readline() or '{"error": "the servers have stopped"}')
            assert "error" not in answer, f"{command}: {answer['error']}\n{log.read_text()[-4000:]}"
            return answer["result"]

        services = send("describe")
        yield BlueskyNetwork(send, services, started.enter_context(CountingProxy(services["appview"])))


class BlueskyNetwork(Stage):
    platform = "bluesky"
    max_thread_depth = 10
    unknown_accounts = ("nobody.test", "did:plc:" + "a" * 24)

    def __init__(self, send, services, proxy):
        super().__init__()
        self._send = send
        self._numbers = count()
        # The AppView, behind the proxy.
        self.url, self.calls = proxy.url, proxy.calls
        self.pds_url = f"http://127.0.0.1:{services['pds']}"
        self.plc_url = f"http://127.0.0.1:{services['plc']}"
        self.labeler_url = f"http://127.0.0.1:{services['labeler']}"
        self.labeler_did = services["labeler_did"]

    def account(self):
        handle = f"person{next(self._numbers)}.test"
        return Account(self._send("account", handle=handle), handle)

    def post(self, author, text="A post", at=None, parent=None, images=(), link=None, quote=None, **record):
        """`record` has further fields of the post's record, such as `facets` and `langs`."""
        attached = {"images": images, "link": link, "quote": quote, "more": record}
        created_at = _stamp(at or utc_now())
        return self._send("post", did=author.id, text=text, createdAt=created_at, parent=parent, **attached)

    def like(self, account, post_id):
        """Return the like's id."""
        return self._send("like", did=account.id, uri=post_id)["uri"]

    def unlike(self, account, like_id):
        self._send("unlike", did=account.id, uri=like_id)

    def repost(self, account, post_id):
        self._send("repost", did=account.id, uri=post_id)

    def follow(self, account, followed):
        self._send("follow", did=account.id, followed=followed.id)

    def list_and_pack(self, owner):
        """The ids of a new list, and of a starter pack that is made of it."""
        return self._send("list", did=owner.id)

    def add_to_list(self, list_id, account):
        """Return the id of the entry."""
        return self._send("addToList", list=list_id, did=account.id)

    def take_off_list(self, entry_id):
        self._send("takeOffList", uri=entry_id)

    def opt_out(self, account):
        self._send("optOut", did=account.id)

    def delete(self, post_id):
        self._send("delete", uri=post_id)

    def deactivate(self, account):
        self._send("deactivate", did=account.id)

    def settle(self):
        self._send("settle")

    def reactivate(self, account):
        self._send("reactivate", did=account.id)

    def delete_account(self, account):
        self._send("deleteAccount", did=account.id)

    def rewrite(self, post_id, text, at=None, **record):
        changes = {"text": text, **({"createdAt": _stamp(at)} if at else {}), **record}
        self._send("rewrite", uri=post_id, changes=changes)

    def replace(self, post_id, text):
        """Delete the post and create it again, in one commit."""
        self._send("replace", uri=post_id, changes={"text": text})

    def take_down(self, post_or_account_id):
        """As a moderator, through Ozone."""
        self._send("takeDown", id=post_or_account_id)

    def suspend(self, account, hours):
        self._send("takeDown", id=account.id, hours=hours)

    def reverse_takedown(self, post_or_account_id):
        self._send("reverseTakedown", id=post_or_account_id)

    def label(self, post_id, add=(), withdraw=()):
        """As a moderator, through Ozone."""
        self._send("label", uri=post_id, add=add, withdraw=withdraw)

    def label_as(self, labeler, post_id, value):
        """As a labeler with no server here, whose label the AppView has received."""
        self._send("labelAs", src=labeler.id, uri=post_id, val=value)

    def take_down_at_pds(self, post_id):
        """As the operator of the author's PDS."""
        self._send("takeDownAtPds", uri=post_id)


def _stamp(moment):
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
