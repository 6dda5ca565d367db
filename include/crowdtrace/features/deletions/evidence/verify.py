"""Checking an evidence file. It takes no store and no network, and trusts nothing that the file says."""

from collections.abc import Iterator
from hashlib import sha256
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from pydantic import ValidationError

from crowdtrace.core.errors import describe_invalid
from crowdtrace.core.terminal import printable, printable_lines
from crowdtrace.features.deletions.evidence.archive import (
    OBSERVATIONS,
    PAGE,
    RECORD,
    Files,
    MismatchError,
    checksums,
    from_json,
    to_json,
    unpack,
)
from crowdtrace.features.deletions.evidence.observations import Observations
from crowdtrace.features.deletions.evidence.signatures import check_signatures
from crowdtrace.features.deletions.evidence.statements import Section, state, summarise
from crowdtrace.platforms.bluesky.proofs import as_json
from crowdtrace.platforms.lookup import Proof

_TEMPLATES = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
_TEMPLATES.filters.update(printable=printable, printable_lines=printable_lines)
_PAGE = _TEMPLATES.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8"))


def verify(packed: bytes) -> list[Section]:
    """Raises MismatchError, or InputError for what is no evidence file at all."""
    files = unpack(packed)
    page = files.pop(PAGE)
    sections, expected = examine(files)
    if page != expected:
        raise MismatchError(f"{PAGE} does not say what the other files show")
    return sections


def examine(files: Files) -> tuple[list[Section], bytes]:
    """What the files show, and the page that says so."""
    try:
        seen = Observations.model_validate(from_json(files, OBSERVATIONS))
    except ValidationError as error:
        raise MismatchError(f"{OBSERVATIONS} is malformed: {describe_invalid(error)[:300]}") from error
    signatures, record = check_signatures(files, seen.post_id), from_json(files, RECORD)
    if not isinstance(record, dict):
        raise MismatchError(f"{RECORD} is no record")
    if signatures.keys and seen.platform != "bluesky":
        raise MismatchError("it has Bluesky's signatures, but names another platform")
    signed_records = (record_file(signed.proof) for signed in signatures.proofs.values())
    if seen.record_is_signed and files[RECORD] not in signed_records:
        raise MismatchError(f"{RECORD} is not the record that was signed")
    for name in filter(None, [*(medium.file for medium in seen.media), *(r.file for r in seen.replies)]):
        if name not in files:
            raise MismatchError(f"{name[:100]!r} is missing")
    sections = state(seen, record, signatures)
    page = _PAGE.render(
        seen=seen,
        sections=sections,
        summary=summarise(seen, record),
        record=files[RECORD].decode(errors="replace"),
        checksums=checksums(files),
    )
    return sections, page.encode()


def record_file(proof: Proof) -> bytes | None:
    """None for a proof of absence, and for a record that is nested too deeply to write."""
    try:
        return None if proof.record is None else to_json(as_json(proof.record))
    except RecursionError:
        return None


def report(packed: bytes, sections: list[Section]) -> Iterator[str]:
    """Only headings begin a line, so nothing in the file can pass for one."""
    yield "The file is consistent: its checksums, its signatures if any, and its page agree."
    yield f"Its SHA-256 is {sha256(packed).hexdigest()}."
    for section in sections:
        yield f"\n{section.title}:"
        for statement in section.statements:
            yield f"  - {printable(statement.words)}"
            for line in (statement.quote or "").splitlines():
                yield f"      > {printable(line)}"
