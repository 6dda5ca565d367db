"""The checks of a round's observations, and of its verdicts."""

from typing import get_args

from crowdtrace.core.settings import Cause
from crowdtrace.features.posts import ACCOUNTS_READ, ANSWERS, DATES_PLAUSIBLE, LISTS_READ, TAGS_READ
from crowdtrace.pipeline.check import Check, expect, expect_order
from crowdtrace.pipeline.checks import ALWAYS, NOTHING_SET_ASIDE, nothing_collected

WATCH_FRESHNESS = Check(
    "watch_freshness",
    "Accounts in a gap: their poll failed, or was overdue",
    "SELECT count(*) FROM (SELECT account_id FROM planned_overdue "
    "UNION SELECT account_id FROM watched_accounts WHERE problem IS NOT NULL AND state = 'active')",
    severity="warning",
)
LOOKUPS_ANSWERED = Check(
    "lookups_failed",
    "Missing posts that could not be looked up, and stay suspects",
    (expect("suspicions", "problem", "to_be_null"),),
    severity="warning",
)
STREAMS_READ = Check(
    "streams_behind",
    "Streams that failed, or could not be read up to now",
    "SELECT count(DISTINCT address) FROM stream_spans WHERE problem IS NOT NULL",
    severity="warning",
)
STREAMS_WHOLE = Check(
    "stream_gaps",
    "Streams in which a new gap was found",
    """SELECT count(DISTINCT s.address) FROM stream_spans s JOIN planned_spans p ON s.kind = p.kind
        AND s.account_id IS NOT DISTINCT FROM p.account_id AND (s.kind != 'labels' OR s.address = p.address)
    WHERE s.started_at > p.ended_at""",
    severity="warning",
)
FRAMES_READABLE = Check(
    "frames_unreadable",
    "Frames, posts and labels on a stream that were malformed, too large or unsigned",
    "SELECT coalesce(sum(records), 0) FROM dropped_records "
    "WHERE regexp_matches(reason, '^a malformed (frame|post|label)|^a frame of over|signature')",
    severity="warning",
)
# Fewer deletions than this at once are never implausible.
LEAST_BURST = 11
DELETED_SHARE = Check(
    "deleted_share",
    f"Share of an account's or a source's watched posts that went missing at once (if {LEAST_BURST} or more)",
    f"SELECT max(share) FROM planned_losses WHERE missing >= {LEAST_BURST}",
    threshold=0.2,
    unit="share",
)
VERDICTS_SUPPORTED = Check(
    "verdicts_supported",
    "Verdicts that lack evidence or a known cause, or whose interval ends before it starts",
    (
        expect(
            "verdicts", "replies", "to_be_between", "coalesce(json_array_length(evidence), 0)", min_value=1
        ),
        expect("verdicts", "cause", "to_be_in_set", value_set=list(get_args(Cause))),
        *(expect("verdicts", end, "to_not_be_null") for end in ("last_seen_at", "first_missing_at")),
        expect_order("verdicts", "last_seen_at", "first_missing_at"),
    ),
)

# Nothing that a platform sends can hold back the sound observations of a round.
WATCH = (
    *ALWAYS,
    NOTHING_SET_ASIDE,
    DATES_PLAUSIBLE,
    ACCOUNTS_READ,
    LISTS_READ,
    TAGS_READ,
    WATCH_FRESHNESS,
    LOOKUPS_ANSWERED,
    nothing_collected(*ANSWERS, "lookups", "heeded_events", "watched_accounts WHERE problem IS NULL"),
)
STREAM = (*ALWAYS, DATES_PLAUSIBLE, STREAMS_READ, STREAMS_WHOLE, FRAMES_READABLE)
VERDICTS = (*ALWAYS, VERDICTS_SUPPORTED, DELETED_SHARE)
