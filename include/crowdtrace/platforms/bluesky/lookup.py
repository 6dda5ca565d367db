"""Asking Bluesky about a missing post: the AppView, the moderators' labels, and the author's own PDS."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any, ClassVar

from crowdtrace.core.settings import Source
from crowdtrace.core.time import BEGINNING
from crowdtrace.net.client import HttpClient, Reply
from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.bluesky import views
from crowdtrace.platforms.bluesky.calls import PUBLIC_DIRECTORY, Calls
from crowdtrace.platforms.bluesky.connector import Bluesky
from crowdtrace.platforms.bluesky.labels import PUBLIC_LABELER, SUSPENSION, TAKEDOWN, Labels
from crowdtrace.platforms.bluesky.posts import shown_posts
from crowdtrace.platforms.bluesky.proofs import InvalidProofError, time_of, verify_proof
from crowdtrace.platforms.bluesky.xrpc import NO_SUCH_ACCOUNT, read_reply
from crowdtrace.platforms.lookup import (
    AccountGoneError,
    AccountState,
    AccountStatus,
    Evidence,
    LookupResult,
    Probe,
    Proof,
    Takedown,
)
from crowdtrace.platforms.protocol import RefusedError
from crowdtrace.platforms.records import Page, Post
from crowdtrace.platforms.token_lookup import ControlledLookup

_REPO_STATES: dict[str, AccountState] = {
    "deleted": "deleted",
    "deactivated": "deactivated",
    "takendown": "taken_down",
    "suspended": "suspended",
}
# An error page may be large, and proves nothing.
_KEPT_OF_AN_INVALID_PROOF = 4096


class BlueskyLookup(ControlledLookup):
    posts_per_lookup: ClassVar[int] = 25
    feed_is_whole: ClassVar[bool] = True

    def __init__(self, client: HttpClient, base_url: str, source: Source) -> None:
        self._bluesky = Bluesky(client, base_url)
        self._calls = Calls(client, base_url, source.plc_url or PUBLIC_DIRECTORY)
        self._labels = Labels(self._calls, source.labeler or PUBLIC_LABELER)

    async def look_up(self, post_ids: list[str], evidence: Evidence) -> LookupResult:
        method = "app.bsky.feed.getPosts"

        def read(reply: Reply) -> LookupResult:
            return read_reply(reply, method, lambda reply: shown_posts(reply.json_text()))

        url = f"{self._calls.appview}/xrpc/{method}"
        return await self._calls.get(url, {"uris": post_ids}, read, evidence, untrusted=False)

    async def newest(self, account_id: str, evidence: Evidence) -> Page[Post]:
        return await self._bluesky.feed(account_id, None, with_replies=True)

    def controls_on(self, page: Page[Post]) -> list[str]:
        """A repost cannot be looked up, but its original can."""
        return [post.post_id for post in page.items] + [repost.original_id for repost in page.reposts]

    async def account_status(
        self, account_id: str, evidence: Evidence, last: str = "active"
    ) -> AccountStatus:
        def seen(body: Any) -> AccountStatus:
            return AccountStatus.of(views.profile(body))

        answers = {
            "AccountDeactivated": AccountStatus("deactivated"),
            "AccountTakedown": AccountStatus("taken_down"),
            NO_SUCH_ACCOUNT: AccountStatus("deleted"),
        }
        method = "app.bsky.actor.getProfile"
        status = await self._calls.call(None, method, seen, evidence, answers, actor=account_id)
        if status.state == "taken_down":
            return await self._kind_of_ban(account_id, evidence, last)
        # The AppView says "not found" of an account that it has merely lost, and may go on showing one that
        # is deleted. So the PDS must agree, both ways.
        if "deleted" in (status.state, last):
            if state := await self._state_at_host(account_id, evidence):
                return AccountStatus(state)
            if status.state == "deleted":
                raise FetchError("the AppView does not find the account, though its PDS has it")
        return status

    async def takedowns(
        self, post_ids: list[str], evidence: Evidence, known: Collection[str] = ()
    ) -> dict[str, Takedown]:
        marks = await self._labels.marks(post_ids, evidence, known)
        return {subject: mark for (subject, value), mark in marks.items() if value == TAKEDOWN}

    async def host_serves(self, record_id: str, evidence: Evidence) -> bool:
        did, record = _split(record_id)
        return await self._calls.call(
            await self._pds(did, evidence),
            "com.atproto.repo.getRecord",
            lambda body: "value" in body or bool(body["uri"]),
            evidence,
            {"RecordNotFound": False},
            repo=did,
            **record,
        )

    async def proof(self, record_id: str, evidence: Evidence) -> Proof | None:
        """An operator's takedown leaves the record in the signed repository; only its author removes it."""
        did, record = _split(record_id)

        def read(reply: Reply) -> Reply:
            if reply.status != 200 and re.search(rb'"Repo[A-Z]', reply.body):
                raise RefusedError("the account's repository is not available")
            return reply

        url = f"{await self._pds(did, evidence)}/xrpc/com.atproto.sync.getRecord"
        identity = await self._calls.identity(did, evidence)
        reply = await self._calls.get(url, {"did": did, **record}, read, evidence, untrusted=True)
        kept = evidence[-1]
        try:
            proof = verify_proof(reply.body, identity, "/".join(record.values()))
        except InvalidProofError as error:
            kept["checked"] = f"This is no proof, as {error}."
            for name in kept.keys() & {"body", "body_base64"}:
                kept[name] = kept[name][:_KEPT_OF_AN_INVALID_PROOF]
            return None
        state, signed_at = (
            "without" if proof.record is None else "with",
            f"{proof.signed_at:%Y-%m-%d %H:%M:%S}",
        )
        kept["checked"] = f"The account's key signed its records {state} this one at {signed_at} UTC."
        return proof

    def made_at(self, record_id: str) -> datetime:
        return time_of(record_id.rpartition("/")[2]) or BEGINNING

    def probes(self, account_id: str) -> list[Probe]:
        # A proof is valid whether or not the account has this record.
        record_id, labels = f"at://{account_id}/app.bsky.actor.profile/self", self._labels

        async def prove() -> None:
            if await self.proof(record_id, replies := Evidence()) is None:
                raise FetchError(replies[-1]["checked"].removesuffix("."))

        async def ask_labeler() -> None:
            await labels.from_labeler(await labels.identity([]), [record_id], [])

        return [
            *super().probes(account_id),
            Probe(
                "the label query at the AppView",
                lambda: labels.query(None, [record_id], []),
                instead="The labeler is asked instead",
            ),
            Probe("the label query at the labeler", ask_labeler),
            Probe(f"the DID directory {self._calls.directory}", lambda: self._pds(account_id, [])),
            Probe("a record at the account's PDS", lambda: self.host_serves(record_id, [])),
            Probe("a signed proof from the account's PDS", prove),
        ]

    async def _kind_of_ban(self, did: str, evidence: Evidence, last: str) -> AccountStatus:
        marks = await self._labels.marks([did], evidence, known=[did])
        in_force = {value for (_, value), mark in marks.items() if mark.stands}
        # A reply with no label at all does not turn a suspension into a takedown.
        suspended = TAKEDOWN not in in_force and (
            SUSPENSION in in_force or (last == "suspended" and not marks)
        )
        return AccountStatus("suspended" if suspended else "taken_down")

    async def _state_at_host(self, did: str, evidence: Evidence) -> AccountState | None:
        """None if the account is there."""
        try:
            host = await self._pds(did, evidence)
        except AccountGoneError:
            return "deleted"

        def state(body: Any) -> AccountState | None:
            return None if body["active"] else _REPO_STATES.get(body.get("status"), "unavailable")

        answers: dict[str, AccountState | None] = {"RepoNotFound": "deleted"}
        return await self._calls.call(
            host, "com.atproto.sync.getRepoStatus", state, evidence, answers, did=did
        )

    async def _pds(self, did: str, evidence: Evidence) -> str:
        services = (await self._calls.identity(did, evidence)).services
        if "atproto_pds" not in services:
            raise RefusedError("the account's DID document names no PDS")
        return services["atproto_pds"]


def _split(uri: str) -> tuple[str, dict[str, str]]:
    parts = uri.removeprefix("at://").split("/")
    if len(parts) != 3:
        raise RefusedError("its id is no at:// address")
    return parts[0], {"collection": parts[1], "rkey": parts[2]}
