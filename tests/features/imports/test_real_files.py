"""The public reference files, against figures that separate code computed."""

import csv
import gzip
import json
import re
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.features.imports.importing import run_import
from tests.support import query

pytestmark = pytest.mark.slow

WHITEHOUSE = "facebook/pages/whitehouse_facebook_statuses.csv"
FIELDS = ("platform", "account_id", "post_id", "created_at", "text", "like_count", "comment_count")


def top_fifth(order):
    return f"""
        FROM posts QUALIFY row_number() OVER (PARTITION BY account_id ORDER BY {order}, created_at, input_row)
            <= ceil(count(*) OVER (PARTITION BY account_id) / 5)
    """


def coverage(home, order, accounts="true"):
    total = "SELECT account_id, count(*) AS posts, sum(like_count + comment_count) AS interactions"
    return query(
        home,
        f"""
        SELECT count(*), round(avg(top.interactions / whole.interactions), 6)
        FROM ({total} FROM posts GROUP BY 1) whole JOIN ({total} FROM ({top_fifth(order)}) GROUP BY 1) top
            USING (account_id)
        WHERE whole.posts >= 100 AND {accounts}
        """,
    )[0]


def network(home, posts):
    return query(
        home,
        f"""
        WITH seen AS (
            SELECT DISTINCT post_id, author_id FROM comments SEMI JOIN ({posts}) USING (post_id)
            WHERE author_id IS NOT NULL
        )
        SELECT (SELECT count(DISTINCT author_id) FROM seen), count(DISTINCT (a.author_id, b.author_id))
        FROM seen a JOIN seen b ON a.post_id = b.post_id AND a.author_id < b.author_id
        """,
    )[0]


def test_one_page(home, real_data):
    run_import(home, "posts", real_data / WHITEHOUSE, name="whitehouse")
    assert query(home, "SELECT account_id, count(*) FROM posts GROUP BY 1") == [("whitehouse", 333)]
    assert coverage(home, "like_count DESC") == (1, 0.636273)
    assert coverage(home, "comment_count DESC") == (1, 0.590697)
    assert coverage(home, "created_at") == (1, 0.192631)


def test_all_pages(home, real_data):
    run_import(home, "posts", real_data / "facebook/all_pages_counts.csv.gz")
    counts = "SELECT count(*), count(DISTINCT post_id), count(DISTINCT account_id) FROM posts"
    assert query(home, counts) == [(242_002, 233_248, 146)]
    assert query(home, "SELECT reason, records FROM dropped_records") == [("repeated id", 79)]
    pages = "lower(account_id) NOT IN ('bbcworldnews', 'ivillage', 'goodinc', 'latenightwithjimmyfallon')"
    assert coverage(home, "like_count DESC", pages) == (109, 0.631843)
    assert coverage(home, "comment_count DESC", pages) == (109, 0.552916)
    assert coverage(home, "created_at", pages) == (109, 0.204416)


def test_two_date_formats_of_which_one_proves_the_order(staged, real_data):
    file = real_data / "facebook/thai-sellers.csv"
    expected = {}
    with file.open(encoding="utf-8-sig", newline="") as stream:
        for row in csv.DictReader(stream):
            month, day, year, hour, minute = map(int, re.split("[-/ :]", row["status_published"]))
            moment = datetime(year % 2000 + 2000, month, day, hour, minute, tzinfo=UTC)
            expected.setdefault(row["status_id"], (row["status_id"].split("_")[0], row["status_id"], moment))
    assert len(expected) == 6997
    assert staged(file).values("account_id", "post_id", "created_at") == list(expected.values())


@pytest.mark.parametrize(
    ("site", "posts", "whole", "shares"),
    [
        ("beer", 591, (729, 5246), [(0.430727, 0.424895), (0.607682, 0.679947)]),
        ("bicycles-meta", 453, (288, 2019), [(0.565972, 0.563645), (0.649306, 0.714215)]),
        ("conlang-meta", 54, (56, 310), [(0.660714, 0.583871), (0.589286, 0.712903)]),
        ("travel", 25_346, (14_249, 265_974), [(0.532037, 0.7782), (0.553513, 0.795206)]),
    ],
)
def test_stack_exchange_sites(home, real_data, site, posts, whole, shares):
    run_import(home, "stackexchange", real_data / "stackexchange" / site)
    assert query(home, "SELECT account_id, count(*) FROM posts GROUP BY 1") == [(site, posts)]
    assert network(home, "FROM posts") == whole
    for order, share in zip(("like_count DESC", "comment_count DESC"), shares, strict=True):
        nodes, edges = network(home, top_fifth(order))
        assert (round(nodes / whole[0], 6), round(edges / whole[1], 6)) == share


def as_csv(encoding="utf-8", above=(), dates="%Y-%m-%d %H:%M:%S", gaps=False, **dialect):
    def save(file, rows):
        opener = gzip.open if file.suffix == ".gz" else open
        with opener(file, "wt", encoding=encoding, newline="") as stream:
            writer = csv.writer(stream, **dialect)
            writer.writerows([*above, rows[0]])
            for row in rows:
                writer.writerow({**row, "status_published": row["status_published"].strftime(dates)}.values())
                writer.writerows([[], [""] * len(row)] if gaps else [])

    return save


def as_json_lines(file, rows):
    lines = "".join(json.dumps(row, default=str) + "\n" for row in rows).encode()
    file.write_bytes(gzip.compress(lines) if file.suffix == ".gz" else lines)


def as_workbook(file, rows):
    with xlsxwriter.Workbook(file, {"strings_to_urls": False, "default_date_format": "d/m/yy h:mm"}) as book:
        book.add_worksheet("Notes").write(0, 0, "Collected in 2016")
        sheet = book.add_worksheet("Posts")
        sheet.write(0, 0, "White House posts")
        for number, cells in enumerate([rows[0], *(row.values() for row in rows)], 2):
            sheet.write_row(number, 1, list(cells))


def as_parquet(file, rows):
    pq.write_table(pa.Table.from_pylist(rows), file)


FORMS = {
    "semicolons.csv": as_csv("utf-8-sig", delimiter=";", dates="%d.%m.%Y %H:%M:%S"),
    "unicode.txt": as_csv("utf-16", delimiter="\t", dates="%m/%d/%Y %I:%M:%S %p"),
    "titled.csv": as_csv(above=[["White House posts"], []], gaps=True, dates="%B %d, %Y %H:%M:%S"),
    "quoted.csv.gz": as_csv(quoting=csv.QUOTE_ALL, delimiter="|", dates="%a %b %d %H:%M:%S +0000 %Y"),
    "chinese.csv": as_csv("gb18030"),
    "posts.tsv": as_csv(delimiter="\t", dates="%Y-%m-%dT%H:%M:%S+0000"),
    "posts.jsonl": as_json_lines,
    "posts.ndjson.gz": as_json_lines,
    "posts.xlsx": as_workbook,
    "posts.parquet": as_parquet,
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_saved_again_gives_the_same_rows(staged, real_data, tmp_path, name):
    with (real_data / WHITEHOUSE).open(encoding="utf-8", newline="") as stream:
        rows = list(csv.DictReader(stream))
    for row in rows:
        row.update({header: int(cell) for header, cell in row.items() if header.startswith("num_")})
        row["status_published"] = datetime.fromisoformat(row["status_published"])
    FORMS[name](tmp_path / name, rows)
    result = staged(tmp_path / name, encoding="gb18030" if name == "chinese.csv" else None)
    assert result.values(*FIELDS) == [
        (
            *("facebook", "63811549237", row["status_id"], row["status_published"].replace(tzinfo=UTC)),
            *(row["status_message"] or None, row["num_reactions"], row["num_comments"]),
        )
        for row in rows
    ]
    assert result.dropped() == {}
