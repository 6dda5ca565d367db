"""Ids, counts and dates: each is read exactly, set aside or refused."""

import csv
import io
import json
import os
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.core.errors import InputError
from crowdtrace.features.imports.dates import define_date_macros
from crowdtrace.features.imports.values import UNREADABLE, define_value_macros
from crowdtrace.pipeline.batch import Batch
from crowdtrace.store.sql import connect
from tests.support import cli, query

LONG_ID = "1294030472427835393"
AWKWARD = [
    {"id": LONG_ID, "date": "2020-08-13", "in_reply_to_status_id": None, "text": "=1+1\nsecond line 🙂"},
    {"id": "007", "date": "2020-08-14", "in_reply_to_status_id": LONG_ID, "text": " spaced "},
]


def dated(*dates):
    return "id,date\n" + "".join(f'{number},"{date}"\n' for number, date in enumerate(dates))


def saved(folder, ending, rows):
    file = folder / f"posts.{ending}"
    if ending == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), file)
    elif ending == "jsonl":
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        cells = [list(rows[0]), *(list(row.values()) for row in rows)]
        if ending == "csv":
            csv.writer(text := io.StringIO()).writerows(cells)
            file.write_bytes(text.getvalue().encode())
        else:
            with xlsxwriter.Workbook(file, {"strings_to_formulas": False}) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate(cells):
                    sheet.write_row(number, 0, row)
    return file


@pytest.fixture(scope="module")
def read():
    with connect() as con:
        define_value_macros(con)
        define_date_macros(con, "UTC", "dmy")
        yield lambda sql, cells: [
            value for (value,) in con.execute(f"SELECT {sql} FROM unnest(?) t(cell)", [cells]).fetchall()
        ]


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_ids_and_text_survive_every_format(staged, tmp_path, ending):
    assert staged(saved(tmp_path, ending, AWKWARD)).values("post_id", "reply_to_id", "text") == [
        (row["id"], row["in_reply_to_status_id"], row["text"]) for row in AWKWARD
    ]


@pytest.mark.parametrize("ending", ["parquet", "jsonl"])
def test_an_id_stored_as_an_integer_keeps_every_digit(staged, tmp_path, ending):
    file = saved(tmp_path, ending, [{"id": int(LONG_ID), "date": "2020-08-13"}])
    assert staged(file).values("post_id") == [LONG_ID]


@pytest.mark.parametrize(
    "mangled", ["1.29403E+18", "1,29403E+18", "1.2940304724278354e18", "1294030472427835392.0"]
)
def test_a_mangled_id_is_refused_with_its_line(staged, home, mangled):
    with pytest.raises(InputError, match=r"posts.csv, line 4: the id 1.*lost digits.*as text"):
        staged(f'id;date;text\n1;2020-08-13;"two\nlines"\n{mangled};2020-08-13;x\n')
    assert Batch.unfinished(home) == []


def test_ids_that_a_spreadsheet_filled_with_zeros_are_refused(staged):
    with pytest.raises(InputError, match="line 2: the id 1294030472427830000"):
        staged("id,date\n1294030472427830000,2020-08-13\n1294030472427990000,2020-08-13\n")


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet", "jsonl"])
def test_reply_ids_that_pandas_made_floats(staged, tmp_path, ending):
    def file(reply):
        rows = [{"id": "a", "date": "2020-08-13", "in_reply_to_id": reply}]
        return saved(tmp_path, ending, [*rows, {**rows[0], "id": "b", "in_reply_to_id": None}])

    assert staged(file(123456.0)).values("reply_to_id") == ["123456", None]
    with pytest.raises(InputError, match="leave it out with --column reply_to_id="):
        staged(file(float(LONG_ID)))
    assert staged(file(float(LONG_ID)), columns={"reply_to_id": ""}).values("post_id") == ["a", "b"]


def test_protected_ids_are_unwrapped(read):
    assert read("id_of(cell)", [f'="{LONG_ID}"', f"'{LONG_ID}", " 12 ", "1e5"]) == [
        *(LONG_ID, LONG_ID, "12", "1e5")
    ]


@settings(max_examples=25)
@given(st.integers(0, 10**12))
def test_a_count_reads_the_same_however_it_is_grouped(read, count):
    spellings = [f"{count:,}".replace(",", mark) for mark in ("", ",", ".", " ", "\u202f", "'")]
    spellings += [f"{count}.0", f"{count:,.2f}", f" {count} "]
    assert set(read("count_of(cell, false)", spellings)) == {count}


def test_a_count_is_never_guessed(read):
    assert set(read("count_of(cell, false)", ["1.2K", "1.5", "-3", "12,34", "#REF!"])) == {UNREADABLE}
    assert set(read("count_of(cell, false)", ["", "n/a", "NaN", "-"])) == {None}


def test_counts_that_may_be_thousands_are_settled_by_their_column(staged):
    table = "id,date,likes\n1,2020-01-01,12.000\n2,2020-01-01,{}\n"
    assert staged(table.format("7")).values("like_count") == [12_000, 7]
    assert staged(table.format("0.000")).values("like_count") == [12, 0]
    with pytest.raises(InputError, match=r"line 2: 12.000 .* could be 12 or 12000"):
        staged(table.format("3.000"))


@settings(max_examples=25)
@given(st.integers(10**9, 2 * 10**9 - 1), st.integers(-48, 56))
def test_an_instant_reads_the_same_however_it_is_spelled(read, seconds, quarter_hours):
    moment = datetime.fromtimestamp(seconds, UTC)
    local = moment.astimezone(timezone(timedelta(minutes=15 * quarter_hours)))
    spellings = [
        *(str(seconds), f"{seconds}000", local.isoformat(), str(moment.timestamp() / 86400 + 25569)),
        *map(local.strftime, ["%a %b %d %H:%M:%S %z %Y", "%a, %d %b %Y %H:%M:%S %z", "%Y/%m/%d %X%z"]),
        *map(moment.strftime, ["%d/%m/%Y %X", "%d.%m.%y %X", "%B %d, %Y at %I:%M:%S %p", "%Y%m%d%H%M%S"]),
    ]
    assert dict(zip(spellings, read("date_of(cell)", spellings), strict=True)) == dict.fromkeys(
        spellings, moment
    )


def test_every_month_is_known_by_name(read):
    days = [datetime(2021, month, 21, tzinfo=UTC) for month in range(1, 13)]
    for spelling in ("%d %B %Y", "%A, %B %dst, %Y", "%d-%b-%y"):
        assert read("date_of(cell)", [day.strftime(spelling) for day in days]) == days


def test_what_is_no_date_is_not_read_as_one(read):
    cells = ["2021-02-30 10:00:00", "yesterday", "12", "2021", "13/13/2021", "2021-01-01 25:00", "3 May"]
    assert set(read("date_of(cell)", cells)) == {None}


def test_one_date_settles_the_order_of_the_whole_column(staged):
    assert staged(dated("3/4/2024", "13/4/2024")).values("created_at")[0] == datetime(2024, 4, 3, tzinfo=UTC)
    assert staged(dated("3/4/2024", "4/13/2024")).values("created_at")[0] == datetime(2024, 3, 4, tzinfo=UTC)
    chosen = staged(dated("3/4/2024"), date_order="dmy")
    assert chosen.values("created_at") == [datetime(2024, 4, 3, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("dates", "order", "message"),
    [
        (["1/1/2024", "3/4/2024"], None, "line 3: the date 3/4/2024 could have .* --date-order"),
        (["13/4/2024", "4/13/2024"], None, r"line 2: .* day first, but 4/13/2024 \(line 3\)"),
        (["4/13/2024"], "dmy", "line 2: the date 4/13/2024 does not fit --date-order dmy"),
        (["16-06-23", "16-06-24"], None, "line 2: the date 16-06-23 could have the day or the year first"),
        (["2024-03-04 10:00:00 IST"], None, "line 2: the time zone of .* --timezone"),
    ],
)
def test_dates_that_can_be_read_two_ways_are_refused(staged, dates, order, message):
    with pytest.raises(InputError, match=f"posts.csv, {message}"):
        staged(dated(*dates), date_order=order)


@pytest.mark.parametrize("zone", ["Asia/Shanghai", "+08:00"])
def test_the_timezone_applies_only_to_times_that_name_none(staged, zone):
    result = staged(dated("2012-01-01 00:30", "2011-12-31T16:30:00Z", "1325349000"), timezone=zone)
    assert result.values("created_at") == [datetime(2011, 12, 31, 16, 30, tzinfo=UTC)] * 3


def test_an_hour_that_comes_twice_is_the_first(staged):
    result = staged(dated("2021-10-31 02:30:00"), timezone="Europe/Berlin")
    assert result.values("created_at") == [datetime(2021, 10, 31, 0, 30, tzinfo=UTC)]


def test_the_machines_zone_changes_nothing(home, tmp_path):
    file = tmp_path / "posts.csv"
    # The second is in ISO week 1 of 2012 in China, and still in week 52 of 2011 in UTC.
    file.write_text(dated("2012-01-01 00:30 +08:00", "2012-01-02 00:30 +08:00", "2012-01-02 00:30"))
    done = cli(home, "import", "posts", file, env={**os.environ, "TZ": "America/Los_Angeles"})
    assert done.stdout.startswith("Imported 3 posts of 1 account from 3 rows.")
    assert "stored in UTC" in done.stderr
    assert query(home, "SELECT created_at, yearweek(created_at) FROM posts ORDER BY post_id") == [
        (datetime(2011, 12, 31, 16, 30, tzinfo=UTC), 201152),
        (datetime(2012, 1, 1, 16, 30, tzinfo=UTC), 201152),
        (datetime(2012, 1, 2, 0, 30, tzinfo=UTC), 201201),
    ]
