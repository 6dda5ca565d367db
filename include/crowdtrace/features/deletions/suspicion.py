"""The rules that lead from a missing post to a conclusion, and from a conclusion to a verdict."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from pydantic import AwareDatetime, BaseModel

from crowdtrace.core.time import BEGINNING, END
from crowdtrace.platforms.lookup import Absence, Proof, Takedown

Finding = Literal[
    "present",
    "takedown",
    "erased",
    "record not found",
    "hidden",
    "refused",
    "withheld",
    "repost erased",
    "repost record not found",
    "repost not found",
    "original gone",
    Absence,
]


@dataclass(frozen=True)
class Verdict:
    cause: Literal["author", "moderator", "unknown"]
    # A presumption takes the same finding in two rounds.
    certainty: Literal["confirmed", "presumed"]
    basis: str


# "refused" has no verdict: the host refuses a post that the platform shows, as when the platform lags.
VERDICTS: dict[Finding, Verdict] = {
    "takedown": Verdict(
        "moderator", "confirmed", "The platform's moderators have labelled it as taken down."
    ),
    "erased": Verdict(
        "author",
        "confirmed",
        "It is gone from the platform and from its author's signed records, with no takedown label from "
        "before it went.",
    ),
    "record not found": Verdict(
        "author",
        "presumed",
        "In two rounds neither the platform nor its author's host had it, with no takedown label. The host "
        "gave no valid proof that the author deleted it.",
    ),
    "hidden": Verdict(
        "unknown",
        "presumed",
        "In two rounds the platform hid it, with no label, though its author's host has it.",
    ),
    "withheld": Verdict(
        "moderator",
        "presumed",
        "In two rounds its author's host refused it, though the author's signed records still held it.",
    ),
    "not found": Verdict(
        "unknown",
        "presumed",
        "In two rounds the platform did not find it. It answers alike whether a post was deleted by its "
        "author, removed by a moderator or closed to this reader.",
    ),
    "does not exist": Verdict(
        "author",
        "presumed",
        'In two rounds the platform answered "does not exist". That usually follows a deletion by the '
        "author, but a moderator's removal may look the same.",
    ),
    "permission denied": Verdict(
        "moderator",
        "presumed",
        'In two rounds the platform answered "permission denied". That has been read as a moderator\'s '
        "removal, but an author who limits a post's audience may cause the same answer.",
    ),
    "repost not found": Verdict(
        "unknown", "presumed", "In two rounds the platform did not show the repost, and did not say why."
    ),
    "repost erased": Verdict("author", "confirmed", "The repost is gone from the account's signed records."),
    "repost record not found": Verdict(
        "author",
        "presumed",
        "In two rounds the account's host did not have the repost, but gave no valid proof.",
    ),
    "original gone": Verdict(
        "unknown",
        "presumed",
        "In two rounds the platform did not show the original, though the repost stands.",
    ),
}

# Findings that the author's record is gone, by proof or by the host's word; and those that left it standing.
_ERASED = ("erased", "repost erased")
_RECORD_GONE = (*_ERASED, "record not found", "repost record not found")
_RECORD_KEPT = ("hidden", "withheld", "takedown", "original gone")
# A label is dated by its labeler, and a delete event by the stream's server.
_CLOCKS_DIFFER_BY = timedelta(seconds=5)


class Suspicion(BaseModel):
    """One time that a post or a repost went missing. It is examined at most once in a round."""

    post_id: str
    episode: int
    # Set for a repost.
    original_id: str | None = None
    suspected_at: AwareDatetime
    last_seen_at: AwareDatetime
    # Null while the whole account is away, which says nothing about the post.
    first_missing_at: AwareDatetime | None
    finding: Finding | None = None
    conclusion: Finding | None = None
    concluded_at: AwareDatetime | None = None
    # This ends the episode: as a false alarm or, after a conclusion, as a restoration.
    seen_again_at: AwareDatetime | None = None
    checked_at: AwareDatetime | None = None
    problem: str | None = None
    # Where the feed filed it. A proof from before then is of a time when the post did not exist yet.
    listed_at: AwareDatetime | None = None
    # The signing times of the newest proofs, by the host's clock. A later one of presence clears the other.
    proved_present_at: AwareDatetime | None = None
    proved_absent_at: AwareDatetime | None = None
    # The time on the newest takedown label that is known to be reversed or expired.
    reversed_at: AwareDatetime | None = None
    # When the labels were last asked for.
    reviewed_at: AwareDatetime | None = None
    # The times of the streams' delete event and takedown label.
    deleted_at: AwareDatetime | None = None
    taken_down_at: AwareDatetime | None = None

    @property
    def is_announced(self) -> bool:
        """Whether a stream has brought a takedown label that no lookup has confirmed yet."""
        return self.taken_down_at is not None and self.conclusion != "takedown"

    @property
    def needs_the_host(self) -> bool:
        """Whether it is not enough to see it on the platform, which may be showing a stale copy."""
        refused = (*_RECORD_GONE, "refused", "withheld")
        is_claimed = bool(self.proved_absent_at or self.deleted_at) or self.is_announced
        return is_claimed or self.conclusion in refused or self.finding in refused

    @property
    def is_explained(self) -> bool:
        """Whether a lookup has agreed that the post is gone."""
        return not self.seen_again_at and (bool(self.conclusion) or self.finding in VERDICTS)

    @property
    def turn(self) -> tuple[bool, datetime]:
        """Sorts the undecided before verdicts that are asked about again, and then by the longest wait."""
        return bool(self.conclusion), self.checked_at or BEGINNING

    def is_taken_down_by(self, mark: Takedown | None) -> bool:
        """A stale reply may bring back a reversed label, and moderators may label what is already deleted."""
        if mark is None or not mark.stands or mark.made_at <= (self.reversed_at or BEGINNING):
            return False
        if self.deleted_at is None or mark.made_at <= self.deleted_at + _CLOCKS_DIFFER_BY:
            return True
        # A labeler gives only its newest label, which may repeat one from before the deletion.
        return self.conclusion == "takedown" and (self.concluded_at or END) <= self.deleted_at

    def take_reversal(self, mark: Takedown | None) -> bool:
        """Whether the moderators have said outright that their takedown is over."""
        if mark and not mark.stands:
            self.reversed_at = max(mark.made_at, self.reversed_at or BEGINNING)
        return mark is not None

    def take_proof(self, proof: Proof, made_at: datetime) -> bool | None:
        """Whether the author's records hold the post. None if the proof is older than what is known."""
        if proof.record is not None:
            if proof.signed_at <= (self.proved_absent_at or BEGINNING):
                return None
            self.proved_present_at = max(proof.signed_at, self.proved_present_at or BEGINNING)
            self.proved_absent_at = None
            return True
        # The author chooses the id, so its time counts only if the post was seen after it.
        known_at = (self.listed_at, self.proved_present_at, made_at if made_at <= self.last_seen_at else None)
        if proof.signed_at <= max(filter(None, known_at), default=BEGINNING):
            return None
        self.proved_absent_at = max(proof.signed_at, self.proved_absent_at or BEGINNING)
        return False

    def take(self, finding: Finding, now: datetime, lifted: bool = False) -> bool:
        """Note what a lookup found, and return whether its evidence is worth keeping.

        `lifted` says that a takedown is reversed. A mere lack of its label must be seen in two rounds.
        """
        last, repeated = self.finding, finding == self.finding
        may_end = self.conclusion != "takedown" or lifted or last not in (None, "takedown")
        self.finding, self.checked_at, self.reviewed_at, self.problem = finding, now, now, None
        if finding in ("hidden", "withheld") and repeated:
            # The record stands, so that event does not date any later deletion.
            self.deleted_at = None
        if finding == "present":
            # One cached reply could undo these conclusions, so the post must be seen twice.
            if may_end and (repeated or self.conclusion not in ("hidden", "original gone")):
                self.seen_again_at = now
            return self.conclusion is not None
        decisive = may_end and self._is_decisive(finding, repeated)
        before = (self.conclusion if decisive else None) if self.conclusion else last
        if self.first_missing_at is None or (finding in _RECORD_GONE and before in _RECORD_KEPT):
            # The author may have deleted it at any time since the record was last known to be there.
            self.first_missing_at = now
        if decisive:
            self.conclusion, self.concluded_at = finding, now
        return decisive or not repeated

    def note_problem(self, problem: str, now: datetime) -> None:
        self.problem, self.checked_at = problem, now

    def postpone(self, now: datetime) -> None:
        """The account is away, so the case starts afresh when it is back."""
        self.checked_at = now
        if not self.conclusion:
            self.first_missing_at = None
            self.finding = "refused" if self.needs_the_host else None

    def _is_decisive(self, finding: Finding, repeated: bool) -> bool:
        if finding not in VERDICTS or finding == self.conclusion:
            return False
        # A host that fails to give its proof again does not take back the one that it gave.
        proved = self.conclusion == "withheld" or (self.conclusion in _ERASED and self.proved_absent_at)
        if proved and finding in _RECORD_GONE and finding not in _ERASED:
            return False
        return repeated or VERDICTS[finding].certainty == "confirmed"
