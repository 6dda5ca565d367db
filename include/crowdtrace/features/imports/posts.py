"""Mapping a table of text to posts and their accounts."""

import logging
import re
from functools import cache, partial
from pathlib import Path

from crowdtrace.features.imports.columns import (
    Vocabulary,
    cells_of,
    check_fields,
    list_headers,
    missing_column,
)
from crowdtrace.features.imports.dates import decide_order, define_date_macros, refuse_unknown_zone
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.post_names import (
    NAMES,
    OTHER_REACTIONS,
    is_crowdtangle,
    lacks_total,
    platform_of,
)
from crowdtrace.features.imports.values import UNREADABLE, count_sql, first_cell, refuse_mangled_ids
from crowdtrace.features.imports.weiboscope import refuse_weiboscope
from crowdtrace.features.posts import POST_KEY
from crowdtrace.store.sql import Connection, literal, scalar
from crowdtrace.tabular.table import TextTable
from crowdtrace.tabular.unpack import stem

log = logging.getLogger(__name__)

_COUNTS = ("like_count", "comment_count", "repost_count", "quote_count", "view_count")
_DATES = ("created_at", "last_activity_at", "observed_at")
_OPTIONAL_IDS = ("author_id", "reply_to_id")
_STRUCTURE = re.compile(r"""\[\]|\{\}|\[?\{["'].*\}\]?|\[["'].*["']\]""", re.DOTALL)
# What pandas and spreadsheets add to a day.
_MIDNIGHT = r"'[ T]0?0:00(:00(\.0+)?)?$'"
_TIME_OF_DAY = r"'(?i)\s*\d\d?:\d\d(:[\d.]+)?\s*[a-z]*\s*'"


def stage_posts(job: Job, file: Path) -> None:
    con, options = job.con, job.options
    check_fields(options.columns, NAMES)
    vocabulary = Vocabulary(NAMES, options.columns)
    table = job.read(file, "cells", vocabulary.knows)
    refuse_weiboscope(table)
    columns = _choose_columns(job, table, vocabulary)

    refuse_mangled_ids(
        con, table, (columns[field] for field in ("post_id", "account_id") if field in columns)
    )
    for field in _OPTIONAL_IDS:
        if field in columns and columns[field] != columns.get("account_id"):
            refuse_mangled_ids(con, table, [columns[field]], f", or leave it out with --column {field}=")
    dates = [columns[field] for field in _DATES if field in columns]
    order = decide_order(con, table, dates, options.date_order)
    define_date_macros(con, job.timezone, order)
    _describe(job, table, columns, order)

    con.execute(f"CREATE TABLE parsed AS {_parsing(job, table, columns)}")
    if scalar(con, "SELECT 1 FROM parsed WHERE problem = 'unreadable date' LIMIT 1"):
        for column in dates:
            refuse_unknown_zone(con, table, column)
    job.validator.sift("parsed", table, "'posts'", POST_KEY, order="observed_at DESC, position")
    kept = job.validator.kept("parsed")
    job.write("posts", f"SELECT * EXCLUDE (position, problem, handle), position AS input_row FROM {kept}")
    job.write(
        "accounts",
        "SELECT platform, account_id, coalesce(arg_min(handle, position), account_id) AS handle, "
        f"max(observed_at) AS observed_at FROM {kept} GROUP BY platform, account_id",
    )


def _choose_columns(job: Job, table: TextTable, vocabulary: Vocabulary) -> dict[str, int]:
    con, chosen = job.con, job.options.columns
    columns = vocabulary.match(table, cache(partial(_holds_values, con, table)))
    if "post_id" not in columns:
        # CrowdTangle's exports have no id, and its users go by the post's address.
        if "url" not in columns or not is_crowdtangle(table.headers):
            raise missing_column(table, "post_id")
        columns["post_id"] = columns["url"]
    if "created_at" not in columns and "created_at" not in chosen:
        raise missing_column(table, "created_at", ", or import without dates with --column created_at=")
    if "time_of_day" in columns and "time_of_day" not in chosen and not _has_time_apart(con, table, columns):
        del columns["time_of_day"]
    if "utc_offset" in columns and "utc_offset" not in chosen:
        other = r"NOT regexp_full_match(cell, '[-+]\d\d:?\d\d|UTC|')"
        if "time_of_day" not in columns or first_cell(con, table, columns["utc_offset"], other):
            del columns["utc_offset"]
    unused = [reaction for reaction in OTHER_REACTIONS if reaction not in chosen]
    if "like_count" not in columns:
        unused = list(OTHER_REACTIONS)
    elif "like_count" not in chosen and lacks_total(table.headers[columns["like_count"]], columns):
        unused = []
    if "text" in chosen and "long_text" not in chosen:
        unused.append("long_text")
    if job.options.platform:
        unused.append("platform")
    if job.options.observed_at:
        unused.append("observed_at")
    return {field: column for field, column in columns.items() if field not in unused}


def _has_time_apart(con: Connection, table: TextTable, columns: dict[str, int]) -> bool:
    timed = f"':' IN cell AND NOT regexp_matches(cell, {_MIDNIGHT})"
    if "created_at" not in columns or first_cell(con, table, columns["created_at"], timed):
        return False
    return bool(first_cell(con, table, columns["time_of_day"], f"regexp_full_match(cell, {_TIME_OF_DAY})"))


def _holds_values(con: Connection, table: TextTable, column: int) -> bool:
    """Scrapers leave columns empty, and use `reactions` or `user` for the things themselves, as JSON."""
    cells = f"SELECT c{column} AS cell FROM {table.rows}"
    first = con.execute(f"FROM ({cells}) WHERE NOT is_absent(cell) LIMIT 100").fetchall()
    return not all(_STRUCTURE.fullmatch(cell) for (cell,) in first)


def _describe(job: Job, table: TextTable, columns: dict[str, int], order: str | None) -> None:
    used = {field: table.headers[column] for field, column in columns.items()}
    for reaction in OTHER_REACTIONS:
        if reaction in used:
            used["like_count"] += f" + {used.pop(reaction)}"
    job.record(columns_used=used, date_order=order)
    log.info("Columns used: %s.", ", ".join(f"{field}={header}" for field, header in used.items()))
    ignored = [header for column, header in enumerate(table.headers) if column not in columns.values()]
    if any(ignored):
        log.info("Columns ignored: %s.", list_headers(ignored))
    if "account_id" in columns and job.options.name:
        log.info("The file names its accounts, so --name is the account only of rows that have none.")
    if order:
        log.info("Dates have the %s first.", "day" if order == "dmy" else "month")


def _parsing(job: Job, table: TextTable, columns: dict[str, int]) -> str:
    """SQL for each row's fields, and the first reason, if any, why it cannot be a post."""
    cell = cells_of(NAMES, columns)
    if "time_of_day" in columns:
        cell["created_at"] = f"regexp_replace({cell['created_at']}, {_MIDNIGHT}, '')"
    for part in ("time_of_day", "utc_offset"):
        if part in columns:
            cell["created_at"] += f" || coalesce(' ' || bare({cell[part]}), '')"
    if "long_text" in columns:
        cell["text"] = f"coalesce(nullif({cell['long_text']}, ''), {cell['text']})"
    counts = [field for field in (*_COUNTS, *OTHER_REACTIONS) if field in columns]
    dates = [field for field in _DATES if field in columns]
    platform = literal(job.options.platform or platform_of(table.headers))
    padded = f"{cell['post_id']} ^@ ' ' OR ends_with({cell['post_id']}, ' ')"
    fields = {
        "platform": f"coalesce(lower(bare({cell['platform']})), {platform})"
        if "platform" in columns
        else platform,
        "post_id": f"optional_id_of({cell['post_id']})",
        "account_id": _account(job, table, columns),
        "handle": f"nfc_normalize(bare({cell['handle']}))",
        # Space around a text is the author's, unless the id shows that the file pads its cells.
        "text": f"text_of(CASE WHEN {padded} THEN bare({cell['text']}) ELSE {cell['text']} END)",
        "url": f"bare({cell['url']})",
        **{field: f"optional_id_of({cell[field]})" for field in _OPTIONAL_IDS},
        **{field: f"date_of({cell[field]})" for field in dates},
        **{field: count_sql(job.con, table, columns[field]) for field in counts},
    }
    given = [field for field in fields if field in columns or field in (*POST_KEY, "handle", "text")]

    faults = {"missing id": "post_id IS NULL", "missing account": "account_id IS NULL"}
    if "created_at" in columns:
        faults["missing date"] = f"CASE WHEN created_at IS NULL THEN is_absent({cell['created_at']}) END"
    if dates:
        unread = (f"CASE WHEN {field} IS NULL THEN NOT is_absent({cell[field]}) END" for field in dates)
        faults["unreadable date"] = " OR ".join(unread)
    faults |= {
        f"unreadable count ({table.headers[columns[field]]})": f"{field} = {UNREADABLE}" for field in counts
    }

    results = {field: field for field in given if field not in OTHER_REACTIONS}
    if reactions := [field for field in OTHER_REACTIONS if field in columns]:
        results["like_count"] = " + ".join(["like_count", *(f"coalesce({field}, 0)" for field in reactions)])
    results["observed_at"] = (
        f"coalesce(observed_at, {job.observed_at})" if "observed_at" in dates else job.observed_at
    )
    cases = " ".join(f"WHEN {condition} THEN {literal(reason)}" for reason, condition in faults.items())
    return f"""
        SELECT position, coalesce(problem, CASE {cases} END) AS problem,
            {", ".join(f"{sql} AS {field}" for field, sql in results.items())}
        FROM (SELECT *, {", ".join(f"{fields[field]} AS {field}" for field in given)} FROM {table.rows})
    """


def _account(job: Job, table: TextTable, columns: dict[str, int]) -> str:
    name = job.options.name
    if "account_id" in columns:
        return (
            f"coalesce(nfc_normalize(id_of(c{columns['account_id']})), {literal(name) if name else 'NULL'})"
        )
    if name:
        return literal(name)
    log.info("No column names the account, so it is the PAGE of PAGE_POST ids, or else the file's name.")
    # Instagram's ids are MEDIA_USER, with 18 or 19 digits in front.
    return rf"""CASE WHEN regexp_full_match(post_id, '\d{{1,17}}_\d+') THEN split_part(post_id, '_', 1)
        ELSE {literal(stem(table.file))} END"""
