"""Lookups where the moderators' marks and the authors' own records can prove who removed a post."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from crowdtrace.core.time import BEGINNING
from crowdtrace.features.deletions.account import WatchedAccount
from crowdtrace.features.deletions.checker import REQUESTS_PER_SUSPECT, UNANSWERED, MissingPostChecker
from crowdtrace.features.deletions.saved_proofs import add_proof
from crowdtrace.features.deletions.suspicion import Finding, Suspicion
from crowdtrace.pipeline.journal import Entry
from crowdtrace.platforms.lookup import (
    AccountGoneError,
    AccountStatus,
    Evidence,
    HostLookup,
    Takedown,
)
from crowdtrace.platforms.records import Post

REVIEWS_PER_REQUEST = 25
# These findings rest on absence alone, so a control lookup must first find a post known to exist.
_NEED_A_CONTROL = ("hidden", "original gone")
_UNCONFIRMED = "the labeler's stream had a takedown label, but its server has not shown it when asked"
_UNSIGNED = "the platform shows a takedown label, but its moderators' own server has given no signed one"


class HostChecker(MissingPostChecker):
    _lookup: HostLookup

    async def sample(self, account: WatchedAccount, post: Mapping[str, Any]) -> None:
        """Ask the author's host for a post that is not missing. A takedown by the host shows nowhere else."""
        post_id, asked_at, entry = post["post_id"], self._now(), Entry()
        case = account.suspicions.get(post_id)
        if not self._may_ask(account) or post_id in account.examined or (case and not case.seen_again_at):
            return
        sighting = {**account.key, "post_id": post_id, "observed_at": asked_at}
        replies: Evidence = []
        try:
            served = await self._lookup.host_serves(post_id, replies)
        except AccountGoneError:
            self._note_gone(account, [], replies)
        except UNANSWERED as error:
            self._note_unanswered(account, [], error)
            entry.add("sightings", {**sighting, "kind": "tried"})
        else:
            if served:
                entry.add("sightings", {**sighting, "kind": "host"})
            else:
                account.suspect(
                    entry, post_id, post["place"], post["hosted_at"], self._now(), finding="refused"
                )
                account.shown_at[post_id] = post["shown_at"]
        self._save(entry)

    async def review(self, cases: list[tuple[WatchedAccount, Suspicion]]) -> None:
        """Ask for the labels of confirmed verdicts again. Those that no longer fit become due."""
        known = {case.post_id for _, case in cases if case.conclusion == "takedown"}
        try:
            marks = await self._lookup.takedowns([case.post_id for _, case in cases], [], known)
        except UNANSWERED as error:
            self._collecting.report(f"a review of earlier verdicts: {error}")
            return
        for account, case in cases:
            mark = marks.get(case.post_id)
            if case.is_taken_down_by(mark) != (case.post_id in known):
                account.due[case.post_id] = case
                continue
            if case.post_id in known:
                await self._ask_whether_erased_too(account, case)
            case.reviewed_at, case.problem = self._now(), None
            self._save_case(account, case)

    async def confirms_text(self, post: Post) -> bool:
        try:
            proof = await self._lookup.proof(post.post_id, [])
        except UNANSWERED:
            return False
        return bool(proof and proof.record and proof.record.get("text") == post.text)

    async def _examine(self, account: WatchedAccount, group: list[Suspicion]) -> None:
        evidence: Evidence = []
        try:
            shown = await self._clear_the_shown(account, group, evidence)
            unsettled = [case for case in group if case.post_id not in account.answered]
            if not unsettled or await self._is_away(account, unsettled, evidence):
                return
            posts = [case.post_id for case in unsettled if not case.original_id]
            known = {case.post_id for case in unsettled if case.conclusion == "takedown"}
            announced = {case.post_id for case in unsettled if case.is_announced}
            marks = await self._lookup.takedowns(posts, evidence, known, announced) if posts else {}
        except UNANSWERED as error:
            self._note_unanswered(account, [case for case in group if not case.seen_again_at], error)
            return
        control: Evidence = []
        for case in unsettled:
            if not self._may_ask(account):
                return
            replies = list(evidence)
            try:
                is_shown = (case.original_id or case.post_id) in shown
                await self._settle(account, case, is_shown, marks.get(case.post_id), replies, control)
            except AccountGoneError:
                self._note_gone(account, unsettled, replies)
            except UNANSWERED as error:
                self._note_unanswered(account, [case], error)

    async def _clear_the_shown(
        self, account: WatchedAccount, group: list[Suspicion], evidence: Evidence
    ) -> set[str]:
        """Look the group up, end the false alarms, and return what the platform shows."""
        asked = list(dict.fromkeys(case.original_id or case.post_id for case in group))
        shown = (await self._look_up(asked, evidence, keep={case.post_id for case in group})).post_ids
        for case in group:
            if case.post_id not in shown:
                case.last_seen_at = max(case.last_seen_at, account.shown_at.get(case.post_id, BEGINNING))
            elif not case.needs_the_host and case.conclusion != "takedown":
                self._note(account, case, "present", evidence)
                self._requests += REQUESTS_PER_SUSPECT
        return shown

    async def _settle(
        self,
        account: WatchedAccount,
        case: Suspicion,
        shown: bool,
        mark: Takedown | None,
        evidence: Evidence,
        control: Evidence,
    ) -> None:
        if mark and case.is_taken_down_by(mark):
            if not mark.verified:
                case.note_problem(_UNSIGNED, self._now())
                self._save_case(account, case)
                return
            if case.taken_down_at:
                case.taken_down_at = min(mark.made_at, case.deleted_at or self._now())
            self._note(account, case, "takedown", evidence)
            await self._ask_whether_erased_too(account, case)
            return
        if case.is_announced and mark is None:
            case.note_problem(_UNCONFIRMED, self._now())
            self._save_case(account, case)
            return
        if case.is_announced:
            case.taken_down_at = None
        lifted, is_back = case.take_reversal(mark), shown and not (case.original_id or case.needs_the_host)
        had_proof = bool(case.proved_absent_at)
        finding = "present" if is_back else await self._ask_host(case, shown, evidence)
        if finding in _NEED_A_CONTROL:
            if not control:
                await self._lookup.prove_access(account.id, replies := Evidence())
                control += replies
            evidence += control
        # The first proof is evidence even if the finding is as before.
        self._note(account, case, finding, evidence, lifted, bool(case.proved_absent_at) and not had_proof)

    async def _ask_host(self, case: Suspicion, shown: bool, evidence: Evidence) -> Finding:
        served = await self._lookup.host_serves(case.post_id, evidence)
        # Only a newer proof undoes a proof.
        kept = served if served and not case.proved_absent_at else await self._is_kept(case, evidence)
        if kept and served:
            return "present" if shown else "original gone" if case.original_id else "hidden"
        if case.original_id and (kept or served):
            return "refused"
        if case.original_id:
            return "repost record not found" if kept is None else "repost erased"
        if kept:
            return "withheld"
        # A platform that lags also shows what its author has deleted.
        if shown or (served and kept is None):
            return "refused"
        return "record not found" if kept is None else "erased"

    async def _is_kept(self, case: Suspicion, evidence: Evidence) -> bool | None:
        """Whether the author's signed records have the post. None without a valid and recent proof."""
        proof = await self._lookup.proof(case.post_id, evidence)
        if proof is None:
            return None
        if (kept := case.take_proof(proof, self._lookup.made_at(case.post_id))) is None:
            evidence[-1]["checked"] += " That is too long ago to say anything of it now."
        return kept

    async def _ask_whether_erased_too(self, account: WatchedAccount, case: Suspicion) -> None:
        """If the author has also deleted the post, the verdict stays a takedown but its text is withheld.

        If not, the first proof is kept, as it ties the words that were taken down to their author.
        """
        if case.proved_absent_at or not self._may_ask(account):
            return
        evidence: Evidence = []
        is_first = case.proved_present_at is None
        try:
            proof = await self._lookup.proof(case.post_id, evidence)
        except UNANSWERED:
            self._failures[account.id] += 1
            return
        kept = proof and case.take_proof(proof, self._lookup.made_at(case.post_id))
        if proof and kept and is_first:
            post, entry = {**account.key, "post_id": case.post_id, "cid": proof.cid}, Entry()
            add_proof(entry, post, proof, evidence, self._now())
            account.save(entry, case, self._now())
            self._save(entry)
        elif kept is False:
            # A lookup's time is part of its key, and the takedown's own lookup may have this moment.
            entry, now = Entry(), self._now() + timedelta(microseconds=1)
            account.keep_lookup(entry, case, "erased", evidence, now)
            account.save(entry, case, now)
            self._save(entry)

    def _note_gone(self, account: WatchedAccount, cases: list[Suspicion], evidence: Evidence) -> None:
        # An AppView that lags still shows the posts, and nothing takes words out of an account's event.
        entry, wordless = Entry(), [reply for reply in evidence if '"text"' not in (reply.get("body") or "")]
        account.note_status(entry, AccountStatus("deleted"), wordless, self._now())
        account.postpone(entry, cases, self._now())
        self._save(entry)
