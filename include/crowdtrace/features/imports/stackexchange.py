"""A Stack Exchange dump as one account. A question is a post; its answers and all comments are comments."""

import html
from pathlib import Path

from duckdb.sqltypes import VARCHAR

from crowdtrace.core.errors import InputError
from crowdtrace.features.imports.columns import Vocabulary, cells_of, check_fields, missing_column
from crowdtrace.features.imports.dates import decide_order, define_date_macros
from crowdtrace.features.imports.job import Job
from crowdtrace.features.imports.values import UNREADABLE, count_sql, refuse_mangled_ids
from crowdtrace.store.sql import Connection, literal
from crowdtrace.tabular.table import TextTable
from crowdtrace.tabular.unpack import ending, stem

_QUESTION, _ANSWER = "'1'", "'2'"
_FIELDS = {
    "Posts": (
        *("Id", "PostTypeId", "CreationDate", "Score", "ParentId", "OwnerUserId", "Title", "Body"),
        *("AnswerCount", "CommentCount", "ViewCount", "LastActivityDate"),
    ),
    "Comments": ("Id", "PostId", "CreationDate", "Score", "UserId", "Text"),
}
_REQUIRED = ("Id", "PostTypeId", "PostId", "CreationDate")
_ENDINGS = (".xml", ".csv", ".tsv", ".parquet", ".jsonl", ".xlsx")

Cells = dict[str, str]

# Patterns suffice, as the site writes this HTML itself: it quotes attributes and escapes any other < or >.
_REWRITES = (
    # A link or an image keeps its address, unless its words are that address.
    (r"<a\s[^>]*>(https?://[^<…]*)</a>", r"\1"),
    (r'<img\s[^>]*?\bsrc="([^"]*)"[^>]*>', r"[image: \1]"),
    (r'<a\s[^>]*?\bhref="([^"]*)"[^>]*>(.*?)</a>', r"\2 (\1)"),
    (r"<li\b[^>]*>\s*(?:<p>)?", "- "),
    (r"(?:<br\b[^>]*>|</li>|\s*</tr>)\s*", "\n"),
    (r"</t[dh]>\s*", " "),
    (r"</(?:p|div|h\d|pre|blockquote|[oud]l|table)>\s*|<hr\b[^>]*>", "\n\n"),
    (r"<!--.*?-->|</?[a-z][a-z\d]*(?:\s[^<>]*)?/?>", ""),
    (r"\n\s*\n", "\n\n"),
)


def dump_files(path: Path) -> list[Path]:
    """The Posts and Comments files of a dump, given its folder or one of them."""
    if path.is_file() and stem(path).capitalize() not in _FIELDS:
        raise InputError(f"{path}: unpack the dump, and give the folder with its Posts.xml and Comments.xml.")
    folder = path if path.is_dir() else path.parent
    files = []
    for name in _FIELDS:
        found = [
            file for file in folder.iterdir() if stem(file).capitalize() == name and ending(file) in _ENDINGS
        ]
        if not found:
            raise InputError(
                f"{folder} has no {name}.xml or {name}.csv. Give the folder of one unpacked site."
            )
        files.append(min(found, key=lambda file: (file != path, _ENDINGS.index(ending(file)), file.name)))
    return files


def stage_stackexchange(job: Job, files: list[Path], site: str) -> None:
    check_fields(job.options.columns, dict.fromkeys(_FIELDS["Posts"] + _FIELDS["Comments"]))
    (posts, post_columns), (comments, comment_columns) = (
        _read(job, file, name) for file, name in zip(files, _FIELDS, strict=True)
    )
    order = decide_order(job.con, posts, [post_columns["CreationDate"]], job.options.date_order)
    order = decide_order(job.con, comments, [comment_columns["CreationDate"]], order)
    define_date_macros(job.con, job.timezone, order)
    define_html_macro(job.con)
    _parse_posts(job, posts, post_columns)
    _parse_comments(job, comments, comment_columns)

    validator = job.validator
    validator.sift("entries", posts, f"if(type = {_ANSWER}, 'comments', 'posts')", ["id"])
    validator.sift("remarks", comments, "'comments'", ["id"])
    entries, remarks = validator.kept("entries"), validator.kept("remarks")
    questions = f"(FROM {entries} WHERE type = {_QUESTION})"
    validator.drop("entries", "neither a question nor an answer", f"type NOT IN ({_QUESTION}, {_ANSWER})")
    validator.drop(
        "entries",
        "answer to a question that is not in the dump",
        f"type = {_ANSWER} AND coalesce(parent, '') NOT IN (SELECT id FROM {questions})",
    )
    validator.drop(
        "remarks",
        "comment on no question or answer in the dump",
        f"coalesce(parent, '') NOT IN (SELECT id FROM {entries})",
    )

    account = f"'stackexchange' AS platform, {literal(site)} AS account_id, {job.observed_at} AS observed_at"
    job.write("accounts", f"SELECT {account}, {literal(site)} AS handle")
    job.write(
        "posts",
        f"""
        SELECT {account}, id AS post_id, created_at, text, author_id, like_count, view_count,
            last_activity_at, coalesce(answers + comments, answers, comments) AS comment_count,
            answers AS answer_count, position AS input_row
        FROM {questions}
        """,
    )
    # Answers and comments are numbered apart, so their ids need a prefix to share a table.
    job.write(
        "comments",
        f"""
        SELECT {account}, parent AS post_id, 'answer-' || id AS comment_id, parent AS parent_id, 1 AS depth,
            'answer' AS kind, author_id, created_at, text, like_count
        FROM {entries} WHERE type = {_ANSWER}
        UNION ALL
        SELECT {account}, coalesce(question, parent), 'comment-' || id,
            if(question IS NULL, parent, 'answer-' || parent), if(question IS NULL, 1, 2),
            'comment', author_id, created_at, text, like_count
        FROM {remarks}
        JOIN (SELECT id AS parent, if(type = {_ANSWER}, entry.parent, NULL) AS question FROM {entries} entry)
            USING (parent)
        """,
    )


def _read(job: Job, file: Path, name: str) -> tuple[TextTable, dict[str, int]]:
    fields = _FIELDS[name]
    chosen = {field: header for field, header in job.options.columns.items() if field in fields}
    vocabulary = Vocabulary({field: (field,) for field in fields}, chosen)
    table = job.read(file, f"{name}_cells", vocabulary.knows, fields, may_be_empty=name == "Comments")
    columns = vocabulary.match(table)
    for field in fields:
        if field in _REQUIRED and field not in columns:
            raise missing_column(table, field)
    refuse_mangled_ids(job.con, table, (column for field, column in columns.items() if field.endswith("Id")))
    return table, columns


def _parse_posts(job: Job, table: TextTable, columns: dict[str, int]) -> None:
    cell = cells_of(_FIELDS["Posts"], columns)
    answers, comments, views = (
        count_sql(job.con, table, columns[field]) if field in columns else "NULL::BIGINT"
        for field in ("AnswerCount", "CommentCount", "ViewCount")
    )
    title, body = f"text_of({cell['Title']})", f"text_of({cell['Body']})"
    # Markup without words, such as an embedded video, is all that such a post has to show.
    body = f"coalesce(words_of({body}), {body})"
    fields = f"""
        optional_id_of({cell["PostTypeId"]}) AS type, optional_id_of({cell["ParentId"]}) AS parent,
        nullif(concat_ws(chr(10) || chr(10), {title}, {body}), '') AS text,
        {answers} AS answers, {comments} AS comments, {views} AS view_count,
        date_of({cell["LastActivityDate"]}) AS last_activity_at
    """
    faults = f"""
        WHEN type IS NULL THEN 'missing post type'
        WHEN least(answers, comments, view_count) = {UNREADABLE} THEN 'unreadable count'
        WHEN last_activity_at IS NULL AND NOT is_absent({cell["LastActivityDate"]}) THEN 'unreadable date'
    """
    _parse(job, "entries", table, {**cell, "UserId": cell["OwnerUserId"]}, fields, faults)


def _parse_comments(job: Job, table: TextTable, columns: dict[str, int]) -> None:
    cell = cells_of(_FIELDS["Comments"], columns)
    fields = f"optional_id_of({cell['PostId']}) AS parent, text_of({cell['Text']}) AS text"
    _parse(job, "remarks", table, cell, fields, "WHEN parent IS NULL THEN 'missing id'")


def _parse(job: Job, into: str, table: TextTable, cell: Cells, fields: str, faults: str) -> None:
    """Read the fields that posts and comments share, and the given ones."""
    score = f"bare({cell['Score']})"
    job.con.execute(
        rf"""
        CREATE TABLE {into} AS
        SELECT COLUMNS(lambda name: NOT regexp_full_match(name, 'c\d+|line|raw|problem')),
            coalesce(problem, CASE
                WHEN id IS NULL THEN 'missing id'
                WHEN created_at IS NULL THEN 'unreadable date'
                WHEN like_count = {UNREADABLE} THEN 'unreadable count'
                {faults}
            END) AS problem
        FROM (
            SELECT *, {fields}, optional_id_of({cell["Id"]}) AS id,
                date_of({cell["CreationDate"]}) AS created_at,
                CASE WHEN regexp_full_match({score}, '-\d[\d.,]*') THEN 0 ELSE count_of({score}, false) END
                    AS like_count,
                -- The ids from 0 down stand for the site's own bots.
                CASE WHEN try_cast({cell["UserId"]} AS DOUBLE) > 0 THEN optional_id_of({cell["UserId"]}) END
                    AS author_id
            FROM {table.rows}
        )
        """
    )


def define_html_macro(con: Connection) -> None:
    """`words_of` gives null for markup that has no words."""
    con.create_function("unescaped", lambda text: html.unescape(text), [VARCHAR], VARCHAR)
    stripped = "markup"
    for pattern, replacement in _REWRITES:
        stripped = f"regexp_replace({stripped}, {literal(pattern)}, {literal(replacement)}, 'gis')"
    # Entities come last, so that a tag which the author quoted stays.
    con.execute(
        f"CREATE MACRO words_of(markup) AS list_transform([{stripped}], lambda words: "
        "bare(CASE WHEN contains(words, '&') THEN unescaped(words) ELSE words END))[1]"
    )
