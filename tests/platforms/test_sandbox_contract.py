"""The contract against the sandbox. tests/servers runs it against the real thing."""

import pytest

from crowdtrace.core.time import utc_now
from crowdtrace.sandbox.server import Sandbox
from crowdtrace.sandbox.world import World
from tests.platforms.bluesky_contract import BlueskyContract
from tests.platforms.pipeline_contract import PipelineContract
from tests.platforms.stage import Account, Stage


class SandboxStage(Stage):
    platform = "bluesky"
    unknown_accounts = ("nobody.test", "did:plc:" + "a" * 24)

    def __init__(self, sandbox):
        super().__init__()
        self.url, self.calls = sandbox.url, sandbox.calls
        self.max_thread_depth = sandbox.appview.max_thread_depth
        self.more_settings = sandbox.settings
        self._world = sandbox.world
        self._people, self._posts = sandbox.world.people, sandbox.world.posts

    def account(self):
        person = self._world.person(f"person{len(self._people)}.test")
        return Account(person.did, person.handle)

    def post(self, author, text="A post", at=None, parent=None, images=()):
        post = self._world.post(self._people[author.id], text, utc_now(), parent and self._posts[parent])
        post.created_at = at or post.created_at
        [post.image_alt] = images or [None]
        return post.uri

    def like(self, account, post_id):
        self._posts[post_id].likes.append((self._people[account.id], utc_now()))

    def repost(self, account, post_id):
        self._world.repost(self._people[account.id], self._posts[post_id], utc_now())

    def follow(self, account, followed):
        self._people[followed.id].followers += 1

    def opt_out(self, account):
        self._people[account.id].opted_out = True

    def delete(self, post_id):
        self._world.delete(self._posts[post_id])

    def deactivate(self, account):
        self._people[account.id].active = False

    def settle(self):
        """The sandbox shows everything at once."""


class TestSandbox(BlueskyContract, PipelineContract):
    @pytest.fixture
    def stage(self):
        with Sandbox(World()) as sandbox:
            yield SandboxStage(sandbox)
