"""What an evidence file shows, in words, kept apart by what each statement rests on.

The page has these words too, so they are part of the file's format: see `archive.FORMAT`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from crowdtrace.features.deletions.evidence.observations import Observations, Verdict
from crowdtrace.features.deletions.evidence.signatures import CheckedLabel, CheckedProof, Key, Signatures
from crowdtrace.platforms.bluesky.labels import PUBLIC_LABELER

_CAUSES = {
    "author": "deleted by its author",
    "moderator": "removed by moderators",
    "unknown": "gone for an unknown cause",
}
_TIMED_BY = {"stream": "the time of a stream's delete event", "label": "the time on the takedown label"}


@dataclass(frozen=True)
class Statement:
    words: str
    # A post's text, which is shown apart from the words.
    quote: str | None = None


@dataclass(frozen=True)
class Section:
    kind: Literal["proved", "unconfirmed", "unsigned", "limits"]
    title: str
    statements: list[Statement]


def state(seen: Observations, record: dict[str, Any], signatures: Signatures) -> list[Section]:
    """The sections that have something to say. The first is always that of what is proved."""
    proved: list[Statement] = []
    unconfirmed: list[Statement] = []
    for keys, statement in _signed(seen.post_id, signatures):
        (proved if keys <= signatures.vouched else unconfirmed).append(statement)
    for key in sorted(signatures.keys, key=lambda key: (key.did, key.name, key.did_key)):
        if key in signatures.vouched:
            words = f"The signed history of {_said(key.did)} gives it the key {key.did_key}."
            proved.append(Statement(words))
        else:
            words = (
                f"Only the maker of this file says that {key.did_key} is or was a key of {_said(key.did)}. "
                "A forger could have made that key. Look it up in the DID's own directory."
            )
            unconfirmed.insert(0, Statement(words))
    if not signatures.keys:
        signs = "" if seen.platform == "bluesky" else " Of the platforms, only Bluesky signs its records."
        proved = [Statement(f"Nothing. Nothing is signed in this file.{signs}")]
    sections = [
        Section("proved", "Proved by a signature", proved or [Statement("Nothing, from this file alone.")]),
        Section("unconfirmed", "Signed, but with a key that is not proved to be the signer's", unconfirmed),
        Section("unsigned", "Resting on the word of whoever made this file", [*_unsigned(seen, record)]),
        Section("limits", "What this file cannot show", [*map(Statement, _limits(signatures))]),
    ]
    return [section for section in sections if section.statements]


def summarise(seen: Observations, record: dict[str, Any]) -> dict[str, str]:
    """For the top of the page. None of it counts as proved."""
    gone = [verdict for verdict in seen.verdicts if not verdict.restored_at]
    return {
        "author": f"{_said(seen.handle or seen.account_id)} on {_said(seen.platform)}",
        "dated": moment(seen.created_at),
        "fate": _verdict(gone[-1]) if gone else "The maker has no verdict that it is gone.",
        "text": str(record.get("text") or ""),
    }


def _verdict(verdict: Verdict) -> str:
    return f"The maker's verdict is: {_CAUSES[verdict.cause]}, {verdict.certainty}."


def _signed(post_id: str, signatures: Signatures) -> Iterator[tuple[set[Key], Statement]]:
    """Each statement, with the keys that it rests on. None names a handle, which nothing signed ties down."""
    proofs = sorted(signatures.proofs.items(), key=lambda item: item[1].proof.signed_at)
    present: CheckedProof | None = None
    for name, signed in proofs:
        proof, signer = signed.proof, _signer(signed.key, signatures)
        words = f"{signer} signed the account's records, dated {moment(proof.signed_at)}"
        if proof.record is not None:
            present, text = signed, proof.record.get("text")
            made = _quoted(proof.record.get("createdAt", ""))
            words += (
                f", with the post {_said(post_id)} ({name}). Its hash is {proof.cid}, its own date {made}"
            )
            quote = text if isinstance(text, str) and text else None
            yield (
                {signed.key},
                Statement(f"{words}, and {'its text:' if quote else 'it has no text.'}", quote),
            )
            continue
        words += f", without the post {_said(post_id)} ({name})."
        if present is None or present.proof.signed_at == proof.signed_at:
            words += " A post that never existed would look the same."
            yield {signed.key}, Statement(words)
            continue
        yield {signed.key}, Statement(words)
        between = f"between {moment(present.proof.signed_at)} and {moment(proof.signed_at)}"
        words = f"So the post was deleted from the account's records, {between}."
        yield {present.key, signed.key}, Statement(words)
        present = None
    for name, label in sorted(signatures.labels.items(), key=lambda item: item[1].made_at):
        yield {label.key}, Statement(_describe_label(name, label, post_id, signatures))
        for proof_name, signed in proofs:
            if signed.proof.cid and signed.proof.cid == label.fields.get("cid"):
                words = f"The label in {name} names the hash of the text in {proof_name}."
                yield {label.key, signed.key}, Statement(words)
                break


def _signer(key: Key, signatures: Signatures) -> str:
    return f"A key of {_said(key.did)}" if key in signatures.vouched else f"The key {key.did_key}"


def _describe_label(name: str, label: CheckedLabel, post_id: str, signatures: Signatures) -> str:
    fields = label.fields
    what = f"{'the withdrawal of ' if fields.get('neg') else ''}the label {_quoted(fields['val'])}"
    subject = f"the {'post' if fields['uri'] == post_id else 'account'} {_said(fields['uri'])}"
    ends = f", to expire at {_quoted(fields['exp'])}" if fields.get("exp") else ""
    whose = (
        "is Bluesky's own moderation service"
        if label.key.did == PUBLIC_LABELER
        else "is not Bluesky's own moderation service. Anyone can run a labeler"
    )
    return (
        f"{_signer(label.key, signatures)} signed {what} on {subject}, dated {moment(label.made_at)}{ends} "
        f"({name}). The labeler that it names {whose}."
    )


def _unsigned(seen: Observations, record: dict[str, Any]) -> Iterator[Statement]:
    if seen.simulated:
        yield Statement("The data is simulated.")
    handle = f", with the handle {_said(seen.handle)}" if seen.handle else ""
    url = f" Its address was {_said(seen.url)}." if seen.url else ""
    yield Statement(
        f"The post is {_said(seen.post_id)} on {_said(seen.platform)}, of the account "
        f"{_said(seen.account_id)}{handle}.{url}"
    )
    yield Statement(
        f"It is dated {moment(seen.created_at)}. It was first seen at {moment(seen.first_seen_at)}, and last "
        f"seen at {moment(seen.last_seen_at)}."
    )
    if seen.record_is_signed:
        yield Statement("When first seen, it had the signed record that record.json repeats.")
    elif text := record.get("text"):
        yield Statement("When first seen, it had this text, for which the file has no signature:", str(text))
    for version in seen.later_versions:
        yield Statement(f"By {moment(version.first_seen_at)}, it had been edited:", version.text)
    for verdict in seen.verdicts:
        back = f" It was back by {moment(verdict.restored_at)}." if verdict.restored_at else ""
        went = f"missing after {moment(verdict.last_seen_at)}, and by {moment(verdict.first_missing_at)}"
        if not (verdict.last_seen_at or verdict.first_missing_at):
            went = "missing at an unknown time"
        elif verdict.timed_by:
            went = f"at {moment(verdict.first_missing_at)}, by {_TIMED_BY[verdict.timed_by]}"
        yield Statement(f"It went {went}. {_verdict(verdict)} {_said(verdict.basis or '')}{back}".strip())
    for suspect in seen.suspects:
        yield Statement(
            f"It was missed after {moment(suspect.last_seen_at)}, with no published verdict "
            f"({_said(suspect.state)})."
        )
    if not (seen.verdicts or seen.suspects):
        yield Statement("There is no verdict that it was removed.")
    for label in seen.shown_labels:
        gone = f" It was gone by {moment(label.withdrawn_at)}." if label.withdrawn_at else ""
        yield Statement(
            f"It had the label {_quoted(label.value)} of {_said(label.labeler)}, dated "
            f"{moment(label.applied_at)}.{gone}"
        )
    for event in seen.account_events:
        kind = _said(event.kind).replace("_", " ")
        yield Statement(f"At {moment(event.observed_at)}, the account was found to be: {kind}.")
    yield from map(Statement, _watch(seen))
    for note in seen.notes:
        yield Statement(f"Note: {_said(note)}")
    yield Statement(f"The file was made at {moment(seen.made_at)}, with Crowdtrace {_said(seen.made_with)}.")


def _watch(seen: Observations) -> Iterator[str]:
    if not seen.watched_since:
        yield "The account was not polled, so it has no gaps between polls."
    else:
        until = f" until {moment(seen.watched_until)}" if seen.watched_until else ""
        gaps = "" if seen.gaps else " No gap is recorded in the life of this post."
        yield f"The account was watched from {moment(seen.watched_since)}{until}.{gaps}"
    for period in seen.stream_periods:
        yield f"A stream covered it from {moment(period.started_at)} to {moment(period.ended_at)}."
    for gap in seen.gaps:
        end = f"to {moment(gap.ended_at)}" if gap.ended_at else "on"
        yield f"There is a gap from {moment(gap.started_at)} {end}: {_said(gap.reason or 'no reason given')}."


def _limits(signatures: Signatures) -> Iterator[str]:
    yield "That nothing was left out, such as a later return of the post or the withdrawal of a label."
    if signatures.proofs:
        yield (
            "Who used the account's key. Its host usually holds it, and a clean-up tool looks like a person. "
            "Whoever has ever controlled the account's keys could sign in its name."
        )
    if signatures.keys:
        yield "That a signed date is right: it is the signer's own."
    else:
        yield "That the raw replies are what the servers sent. The file's maker could have written them."


def moment(at: datetime | None) -> str:
    return f"{at.replace(tzinfo=None).isoformat(' ', 'milliseconds')} UTC" if at else "an unknown time"


def _quoted(value: object) -> str:
    """A forger can sign anything with a key of their own, so a signed value is kept shorter still."""
    return f'"{_said(value, 40).replace(chr(34), chr(39))}"'


def _said(value: object, most: int = 500) -> str:
    """A value from the file, kept short and on one line, so that it cannot pass for a statement."""
    text = " ".join(str(value).split())
    return text if len(text) <= most else f"{text[:most]}…"
