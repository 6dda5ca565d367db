"""observations.json: all that an evidence file says on the word of its maker."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict, Field

MOST_LISTED = 2000


def _in_utc(moment: datetime) -> datetime:
    try:
        return moment.astimezone(UTC)
    except OverflowError:
        raise ValueError("it is out of range") from None


Time = Annotated[AwareDatetime, AfterValidator(_in_utc)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Version(_Part):
    text: str | None
    first_seen_at: Time | None


class Verdict(_Part):
    cause: Literal["author", "moderator", "unknown"]
    certainty: Literal["confirmed", "presumed"]
    basis: str | None
    last_seen_at: Time | None
    first_missing_at: Time | None
    restored_at: Time | None
    # What gives the exact time, if anything does.
    timed_by: Literal["stream", "label"] | None = None


class Suspect(_Part):
    state: str
    last_seen_at: Time | None


class Period(_Part):
    started_at: Time | None
    ended_at: Time | None


class Gap(Period):
    reason: str | None


class AccountEvent(_Part):
    kind: str
    observed_at: Time | None


class ShownLabel(_Part):
    labeler: str
    value: str
    applied_at: Time | None
    withdrawn_at: Time | None


class Medium(_Part):
    kind: str | None
    url: str | None
    alt_text: str | None
    # The saved image within the evidence file.
    file: Annotated[str, Field(pattern=r"^images/[0-9]+\.[a-z]+$")] | None


class Reply(_Part):
    # Null for a row of an imported file.
    url: str | None
    status: int | None
    received_at: str | None
    # Where its body is. Null if that is empty, or was not kept.
    file: str | None


class Observations(_Part):
    made_at: Time
    made_with: str
    simulated: bool
    platform: str
    account_id: str
    handle: str | None
    post_id: str
    url: str | None
    created_at: Time | None
    first_seen_at: Time | None
    last_seen_at: Time | None
    # Null if the account was never watched.
    watched_since: Time | None
    watched_until: Time | None
    # Whether record.json is the record in one of the proofs. If not, it has the fields that the store kept.
    record_is_signed: bool
    later_versions: list[Version] = Field(max_length=MOST_LISTED)
    media: list[Medium] = Field(max_length=MOST_LISTED)
    verdicts: list[Verdict] = Field(max_length=MOST_LISTED)
    suspects: list[Suspect] = Field(max_length=MOST_LISTED)
    gaps: list[Gap] = Field(max_length=MOST_LISTED)
    stream_periods: list[Period] = Field([], max_length=MOST_LISTED)
    account_events: list[AccountEvent] = Field(max_length=MOST_LISTED)
    shown_labels: list[ShownLabel] = Field(max_length=MOST_LISTED)
    replies: list[Reply] = Field(max_length=MOST_LISTED)
    # What is withheld or left out, and why.
    notes: list[str] = Field(max_length=MOST_LISTED)
