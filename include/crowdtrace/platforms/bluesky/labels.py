"""The moderation service's labels. The AppView has copies of them, and the labeler the signed originals."""

from base64 import b64decode
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from crowdtrace.core.time import END, to_instant
from crowdtrace.net.errors import FetchError, HostTroubleError
from crowdtrace.platforms.bluesky.calls import Calls, UnregisteredError
from crowdtrace.platforms.bluesky.proofs import Identity
from crowdtrace.platforms.lookup import AccountGoneError, Evidence, Takedown
from crowdtrace.platforms.protocol import RefusedError

PUBLIC_LABELER = "did:plc:ar7c4by46qjdydhdevvrndac"
TAKEDOWN, SUSPENSION = "!takedown", "!suspend"
LABEL_KEY, _SERVICE = "atproto_label", "atproto_labeler"
_MOST_PAGES = 20


@dataclass(frozen=True)
class SignedLabel:
    subject: str
    value: str
    made_at: datetime
    ends_at: datetime
    stands: bool
    fields: dict[str, Any]
    signature: bytes | None

    def is_by(self, labeler: Identity) -> bool:
        """A labeler without a key signs none."""
        is_signed = LABEL_KEY not in labeler.keys or labeler.has_signed(
            LABEL_KEY, self.fields, self.signature
        )
        return self.fields["src"] == labeler.did and is_signed


class Labels:
    def __init__(self, calls: Calls, labeler: str) -> None:
        self._calls = calls
        self.labeler = labeler
        self._appview_refuses = False

    async def marks(
        self,
        subjects: list[str],
        evidence: Evidence,
        known: Collection[str] = (),
        announced: Collection[str] = (),
    ) -> dict[tuple[str, str], Takedown]:
        """The newest takedown and suspension label of each subject, by subject and value.

        The AppView is trusted where it reports no change: no label, or one on a subject `known` to be taken
        down. It shows a reversal only as a missing label, so the labeler is asked about those too, and
        about any that its stream has `announced`.
        """
        copies = await self._from_appview(subjects, evidence)
        standing = {key: mark for key, mark in _newest(copies or []).items() if mark.stands}
        labelled = {subject for subject, _ in standing}
        if copies is not None and labelled == set(known) and not announced:
            return standing
        labeler = await self.identity(evidence)
        if copies is None:
            return _checked(await self.from_labeler(labeler, subjects, evidence), labeler, known)
        marks = _checked(copies, labeler, known)
        unsigned = {subject for (subject, _), mark in marks.items() if not mark.verified}
        if labeler and (doubtful := sorted(unsigned | ({*known, *announced} - labelled))):
            # Without the labeler's word, these stay in doubt, and the other subjects can still be settled.
            with suppress(FetchError, HostTroubleError):
                marks = _checked(
                    copies + await self.from_labeler(labeler, doubtful, evidence), labeler, known
                )
        return marks

    async def identity(self, evidence: Evidence) -> Identity | None:
        """None where the directory says that there is no such labeler, so only the AppView is left."""
        try:
            return await self._calls.identity(self.labeler, evidence)
        except (UnregisteredError, AccountGoneError):
            return None

    async def from_labeler(
        self, labeler: Identity | None, subjects: list[str], evidence: Evidence
    ) -> list[SignedLabel]:
        if labeler is None or _SERVICE not in labeler.services:
            raise FetchError(f"the directory names no host for the labeler {self.labeler}")
        return await self.query(labeler.services[_SERVICE], subjects, evidence)

    async def query(self, host: str | None, subjects: list[str], evidence: Evidence) -> list[SignedLabel]:
        labels: list[SignedLabel] = []

        def page(body: Any) -> tuple[list[SignedLabel], str | None]:
            wanted = [
                read_label(label)
                for label in body["labels"]
                if label["src"] == self.labeler
                and label["uri"] in subjects
                and label["val"] in (TAKEDOWN, SUSPENSION)
            ]
            return wanted, body.get("cursor") if body["labels"] else None

        asked: dict[str, Any] = {"uriPatterns": subjects, "sources": self.labeler, "limit": 250}
        for _ in range(_MOST_PAGES):
            found, cursor = await self._calls.call(
                host, "com.atproto.label.queryLabels", page, evidence, **asked
            )
            now = evidence[-1]["received_at"]
            labels += [replace(label, stands=False) if label.ends_at <= now else label for label in found]
            if cursor in (None, asked.get("cursor")):
                return labels
            asked["cursor"] = cursor
        raise FetchError("the list of labels does not end")

    async def _from_appview(self, subjects: list[str], evidence: Evidence) -> list[SignedLabel] | None:
        try:
            return None if self._appview_refuses else await self.query(None, subjects, evidence)
        except FetchError as error:
            self._appview_refuses = isinstance(error, RefusedError)
            return None


def stream_of(labeler: Identity) -> str:
    """The address of its label stream, without the path."""
    if not (host := labeler.services.get(_SERVICE, "")).startswith(("https://", "http://")):
        raise FetchError(f"the directory names no host for the labeler {labeler.did}")
    return f"ws{host.removeprefix('http')}"


def _checked(
    labels: list[SignedLabel], labeler: Identity | None, known: Collection[str]
) -> dict[tuple[str, str], Takedown]:
    """A signed label outranks any that is not. A labeler without a key signs none."""
    if labeler is None or LABEL_KEY not in labeler.keys:
        return _newest(labels)
    signed = [label for label in labels if labeler.has_signed(LABEL_KEY, label.fields, label.signature)]
    claimed = [label for label in labels if label.stands]
    return {
        **_newest(claimed, verified=False),
        **_newest([label for label in claimed if label.subject in known]),
        **_newest(signed),
    }


def read_label(label: dict[str, Any]) -> SignedLabel:
    fields = {name: value for name, value in label.items() if name != "sig"}
    try:
        # The protocol leaves base64's padding out.
        signature = b64decode(label["sig"]["$bytes"] + "==")
    except (KeyError, TypeError, ValueError):
        signature = None
    made_at, ends_at = to_instant(label["cts"]), to_instant(label["exp"]) if label.get("exp") else END
    return SignedLabel(label["uri"], label["val"], made_at, ends_at, not label.get("neg"), fields, signature)


def _newest(labels: list[SignedLabel], verified: bool = True) -> dict[tuple[str, str], Takedown]:
    ordered = sorted(labels, key=lambda label: (label.made_at, not label.stands))
    return {
        (label.subject, label.value): Takedown(label.stands, label.made_at, verified) for label in ordered
    }


def signed_fields(label: dict[str, Any], labeler: Identity) -> tuple[dict[str, Any], bytes] | None:
    """The fields of a label as it came in JSON, and its signature, if that is the labeler's."""
    read = read_label(label)
    is_theirs = LABEL_KEY in labeler.keys and read.is_by(labeler)
    return (read.fields, read.signature) if is_theirs and read.signature else None
