"""The checks of an extraction."""

from crowdtrace.features.people.collections import ALREADY_STORED, OUTSIDE_THE_DATES
from crowdtrace.pipeline.check import Check, expect
from crowdtrace.pipeline.checks import (
    ALWAYS,
    NOTHING_SET_ASIDE,
    faulty_share,
    nothing_collected,
    plausible_dates,
)

# Begins the reasons that count sentences or pairs, and not records.
WITHIN_A_PAGE = "within a page: "
_RECORDS = (
    "((SELECT count(*) FROM captures) + (SELECT coalesce(sum(records), 0) FROM dropped_records "
    f"WHERE NOT starts_with(reason, '{WITHIN_A_PAGE}')))"
)
_PAIRS = "co_mentions"

EXTRACT = (
    *ALWAYS,
    faulty_share("damaged_share", "Share of the archives' records that are damaged", _RECORDS),
    NOTHING_SET_ASIDE,
    Check(
        "archives_failed",
        "Files and index queries that could not be read to the end",
        (expect("archive_files", "problem", "to_be_null"),),
        severity="warning",
    ),
    Check(
        "capture_dates",
        "Captures dated before 1990, or more than a day after they were read",
        plausible_dates("captures", "captured_at"),
        severity="warning",
    ),
    Check(
        "pairs_sound",
        "Co-mentions that lack two different names, a sentence, a capture or a weight from 0 to 1",
        (
            expect(_PAIRS, "first_name", "to_not_be_null", "nullif(person1, '')"),
            expect(_PAIRS, "other_name", "to_not_be_null", "nullif(nullif(person2, person1), '')"),
            expect(_PAIRS, "sentence_length", "to_be_between", "coalesce(strlen(sentence), 0)", min_value=1),
            expect(_PAIRS, "weight", "to_not_be_null"),
            expect(_PAIRS, "weight", "to_be_between", min_value=0, strict_min=True, max_value=1),
            expect(
                _PAIRS,
                "has_capture",
                "to_be_in_set",
                "capture_id IN (SELECT capture_id FROM captures)",
                value_set=[True],
            ),
        ),
    ),
    nothing_collected(
        "captures", f"dropped_records WHERE reason IN ('{ALREADY_STORED}', '{OUTSIDE_THE_DATES}')"
    ),
)
