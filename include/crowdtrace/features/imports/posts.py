"""Mapping a table of text to posts and their accounts."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.features.imports.columns import (
    Vocabulary,
    attributes_sql,
    cells_of,
    check_fields,
    list_headers,
    missing_column,
)
from crowdtrace.features.imports.dates import (
    decide_order,
    define_date_macros,
    refuse_unknown_zone,
    zones_given,
)
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.languages import check_languages
from crowdtrace.features.imports.post_names import (
    COUNTS,
    LISTS,
    NAMES,
    OTHER_REACTIONS,
    is_crowdtangle,
    lacks_total,
    platform_of,
)
from crowdtrace.features.imports.post_rows import stage_rows
from crowdtrace.features.imports.profiles.declared import RecordProfile
from crowdtrace.features.imports.profiles.tables import (
    TableProfile,
    find_header,
    is_in_a_profile,
    recognise_table,
)
from crowdtrace.features.imports.records import RecordReader
from crowdtrace.features.imports.values import UNREADABLE, count_sql, first_cell, refuse_mangled_ids
from crowdtrace.features.imports.weiboscope import refuse_weiboscope
from crowdtrace.features.posts import POST_KEY
from crowdtrace.store.sql import Connection, literal, scalar
from crowdtrace.tabular.table import TextTable
from crowdtrace.tabular.unpack import stem

log = logging.getLogger(__name__)

_DATES = ("created_at", "last_activity_at", "observed_at", "listed_at", "edited_at", "reposted_at")
_OPTIONAL_IDS = ("author_id", "reply_to_id", "quoted_id", "quoted_author_id", "reposter_id", "repost_id")
# What only the reader of a tool's JSON gives.
_OF_RECORDS = ("attributes", "part_rows", "left_out", "embedded")
_NO_ORIGINAL = "a repost whose original the file does not name"
_STRUCTURE = re.compile(r"""\[\]|\{\}|\[?\{["'].*\}\]?|\[["'].*["']\]""", re.DOTALL)
# What pandas and spreadsheets add to a day.
_MIDNIGHT = r"'[ T]0?0:00(:00(\.0+)?)?$'"
_TIME_OF_DAY = r"'(?i)\s*\d\d?:\d\d(:[\d.]+)?\s*[a-z]*\s*'"


@dataclass(frozen=True)
class _Layout:
    """Where a file has each field."""

    table: TextTable
    columns: dict[str, int]
    profile: TableProfile | RecordProfile | None
    # The columns that go into `attributes`.
    others: Sequence[int] = ()
    # How many columns are those of a table in the file. A profile has worked out the rest.
    width: int = 0


def stage_posts(job: Job, file: Path) -> None:
    con, options = job.con, job.options
    layout, taken = _check_language(job, _read(job, file))
    table, columns, profile = layout.table, layout.columns, layout.profile
    refuse_mangled_ids(
        con, table, (columns[field] for field in ("post_id", "account_id") if field in columns)
    )
    for field in _OPTIONAL_IDS:
        if field in columns and columns[field] != columns.get("account_id"):
            refuse_mangled_ids(con, table, [columns[field]], f", or leave it out with --column {field}=")
    dates = [columns[field] for field in _DATES if field in columns]
    order = decide_order(con, table, dates, options.date_order)
    define_date_macros(con, job.timezone, order, zones_given(con, table, dates, options.timezone))
    _describe(job, layout, order)

    con.execute(f"CREATE TABLE parsed AS {_parsing(job, layout, taken)}")
    if scalar(con, "SELECT 1 FROM parsed WHERE problem = 'unreadable date' LIMIT 1"):
        for column in dates:
            refuse_unknown_zone(con, table, column)
    if "embedded" in columns:
        job.rows_read -= scalar(con, "SELECT count(*) FROM parsed WHERE embedded")
    stage_rows(job, table, parts_in_text=bool(profile and profile.parts_in_text))
    if isinstance(profile, RecordProfile):
        job.write_flag("known_tool")
    if profile and options.columns.get("text") != "":
        job.write_flag("expects_text")


def _read(job: Job, file: Path) -> _Layout:
    options = job.options
    check_fields(options.columns, NAMES)
    if options.columns.get("reposter_id") == "":
        raise InputError(
            "--column reposter_id= would give reposts for posts. To read them so, give --by-names."
        )
    vocabulary, reader = Vocabulary(NAMES, options.columns), RecordReader(job)
    table = job.read(
        file, "cells", lambda name: vocabulary.knows(name) or is_in_a_profile(name), read_json=reader
    )
    overruled = {field for field in ("platform", "observed_at") if getattr(options, field)}
    if reader.profile:
        columns = {field: index for field, index in reader.columns.items() if field not in overruled}
        if "post_id" not in columns:
            raise InputError("--column post_id= leaves the posts without ids.")
        return _Layout(table, columns, reader.profile)
    refuse_weiboscope(table)
    profile = None if options.by_names else recognise_table(table)
    if profile is None or profile.by_names:
        columns = vocabulary.match(table, cache(partial(_holds_values, job.con, table)))
    else:
        columns = Vocabulary(dict.fromkeys(NAMES, ()), options.columns).match(table)
    width, used = len(table.headers), set()
    # A field that the user leaves out must not come in among the attributes.
    left_out = Vocabulary({field: NAMES[field] for field, name in options.columns.items() if not name}, {})
    if profile:
        fields = [field for field in profile.fields if not options.columns.get(field)]
        used = {find_header(table, name) for field in fields for name in profile.headers_of(field)}
        table, declared = profile.apply(table, options.columns)
        columns |= declared
    columns = _settle_columns(job, table, columns)
    columns = {field: index for field, index in columns.items() if field not in overruled}
    used |= {index for field, index in columns.items() if field not in OTHER_REACTIONS}
    others = [i for i in range(width) if i not in used and not left_out.knows(table.headers[i])]
    return _Layout(table, columns, profile, others, width)


def _check_language(job: Job, layout: _Layout) -> tuple[_Layout, dict[str, str]]:
    """The layout, and SQL for `language` if not all of its cells are taken."""
    if (column := layout.columns.get("language")) is None:
        return layout, {}
    is_kept = column < layout.width
    if not (cells := check_languages(job, layout.table, column, is_kept)):
        return layout, {}
    others = sorted({*layout.others, column}) if is_kept else layout.others
    return replace(layout, others=others), {"language": cells}


def _settle_columns(job: Job, table: TextTable, columns: dict[str, int]) -> dict[str, int]:
    con, chosen = job.con, job.options.columns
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


def _describe(job: Job, layout: _Layout, order: str | None) -> None:
    table, columns, tool = layout.table, layout.columns, layout.profile and layout.profile.name
    used = {field: table.headers[columns[field]] for field in NAMES if field in columns}
    for reaction in OTHER_REACTIONS:
        if reaction in used:
            used["like_count"] += f" + {used.pop(reaction)}"
    job.columns_used = used
    job.record(tool=tool, columns_used=used, date_order=order)
    if tool:
        log.info("Recognised: %s. --preview shows each field's column.", tool)
    if not tool or (isinstance(layout.profile, TableProfile) and layout.profile.by_names):
        log.info("Columns used: %s.", ", ".join(f"{field}={header}" for field, header in used.items()))
    if any(others := [table.headers[column] for column in layout.others]):
        log.info("Other columns, kept in `attributes`: %s.", list_headers(others))
    if "account_id" in columns and job.options.name:
        log.info("The file names its accounts, so --name is the account only of rows that have none.")
    if order:
        log.info("Dates have the %s first.", "day" if order == "dmy" else "month")


def _parsing(job: Job, layout: _Layout, taken: Mapping[str, str]) -> str:
    """SQL for each row's fields, and the first reason, if any, why it cannot be a post."""
    table, columns = layout.table, layout.columns
    cell = cells_of((*NAMES, *_OF_RECORDS), columns) | dict(taken)
    if "time_of_day" in columns:
        cell["created_at"] = f"regexp_replace({cell['created_at']}, {_MIDNIGHT}, '')"
    for part in ("time_of_day", "utc_offset"):
        if part in columns:
            cell["created_at"] += f" || coalesce(' ' || bare({cell[part]}), '')"
    if "long_text" in columns:
        cell["text"] = f"coalesce(nullif({cell['long_text']}, ''), {cell['text']})"
    counts = [field for field in (*COUNTS, *OTHER_REACTIONS) if field in columns]
    dates = [field for field in _DATES if field in columns]
    platform = literal(
        job.options.platform or (layout.profile and layout.profile.platform) or platform_of(table.headers)
    )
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
        **{field: f"bare({cell[field]})" for field in ("url", "cid", "reposter_handle")},
        "language": f"optional_id_of({cell['language']})",
        "text_cut": f"flag_of({cell['text_cut']}) OR NULL",
        "embedded": f"{cell['embedded']} IS NOT NULL",
        **{field: cell[field] for field in (*LISTS, "attributes", "part_rows", "left_out")},
        **{field: f"optional_id_of({cell[field]})" for field in _OPTIONAL_IDS},
        **{field: f"date_of({cell[field]})" for field in dates},
        **{field: count_sql(job.con, table, columns[field]) for field in counts},
    }
    if layout.profile and layout.profile.platform in ("bluesky", "mastodon"):
        # A later harvest would take another line ending for an edit.
        fields["text"] = f"nullif({cell['text']}, '')"
    given = [field for field in fields if field in columns or field in (*POST_KEY, "handle", "text")]

    faults = {"missing id": "post_id IS NULL", "missing account": "account_id IS NULL"}
    if "created_at" in columns:
        faults["missing date"] = f"CASE WHEN created_at IS NULL THEN is_absent({cell['created_at']}) END"
        if "reposter_id" in columns:
            faults["missing date"] += " AND reposter_id IS NULL"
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
    # The rows of a tool's JSON are numbered together with the posts that they embed.
    results["input_row"] = "line" if "embedded" in columns else "position"
    if layout.others:
        results["attributes"] = attributes_sql(table, layout.others)
    cases = " ".join(f"WHEN {condition} THEN {literal(reason)}" for reason, condition in faults.items())
    left_out = [cell["left_out"]] if "left_out" in columns else []
    if "reposter_id" in columns:
        unnamed = "problem IS NULL AND reposter_id IS NOT NULL AND (post_id IS NULL OR account_id IS NULL)"
        left_out.append(f"if({unnamed}, '{_NO_ORIGINAL}', NULL)")
    if left_out:
        results["left_out"] = f"coalesce({', '.join(left_out)})"
    return f"""
        SELECT position, {", ".join(f"{sql} AS {field}" for field, sql in results.items())},
            coalesce(problem, CASE {cases} END) AS problem
        FROM (SELECT *, {", ".join(f"{fields[field]} AS {field}" for field in given)} FROM {table.rows})
    """


def _account(job: Job, table: TextTable, columns: dict[str, int]) -> str:
    name = job.options.name
    if "account_id" in columns:
        otherwise = literal(name) if name else "NULL"
        if "reposter_id" in columns:
            otherwise = f"if(is_absent(c{columns['reposter_id']}), {otherwise}, NULL)"
        return f"coalesce(nfc_normalize(id_of(c{columns['account_id']})), {otherwise})"
    if name:
        return literal(name)
    log.info("No column names the account, so it is the PAGE of PAGE_POST ids, or else the file's name.")
    # Instagram's ids are MEDIA_USER, with 18 or 19 digits in front.
    return rf"""CASE WHEN regexp_full_match(post_id, '\d{{1,17}}_\d+') THEN split_part(post_id, '_', 1)
        ELSE {literal(stem(table.file))} END"""
