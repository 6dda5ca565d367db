"""Small files that unpack to huge ones are refused early, and large honest ones are not."""

import gzip
import random
import resource
import zipfile
from io import BytesIO

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from tests.support import cli, query

pytestmark = pytest.mark.slow

_MOST_FILE_BYTES = 200 * 10**6


def gzip_bomb():
    """26 MB, half of which is no bomb."""
    honest = gzip.compress(random.Random(0).randbytes(13 * 10**6), 1)
    return honest + gzip.compress(b"a\n" * 5 * 10**6) * (13 * 10**6 // 9700)


def bzip2_zip():
    content = BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("posts.csv", "id,date\n1,2026-01-01\n")
    return content.getvalue()


def workbook(rows=5000, text="Long. " * 5000):
    content = BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["post_id", "account_id", "created_at", "text"])
        for row in range(1, rows + 1):
            sheet.write_row(row, 0, [row, "ann", "2026-01-01", text if row > 1 else "Long. " * 5400])
    return content.getvalue()


def parquet():
    content, rows = BytesIO(), 5000
    text = pa.DictionaryArray.from_arrays([0] * rows, ["Long. " * 5000])
    pq.write_table(
        pa.table({"post_id": range(rows), "created_at": ["2026-01-01"] * rows, "text": text}), content
    )
    return content.getvalue()


def small_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (_MOST_FILE_BYTES, _MOST_FILE_BYTES))


def import_posts(home, file):
    return cli(home, "import", "posts", file, "--platform", "test", check=False, preexec_fn=small_disk)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("posts.csv.gz", gzip_bomb, "250 times the compressed size"),
        ("posts.zip", bzip2_zip, "another method than deflate"),
        ("posts.xlsx", workbook, "more than 100 MB of text"),
        ("posts.parquet", parquet, "250 times the compressed size"),
    ],
)
def test_an_import_refuses_a_bomb(home, tmp_path, name, make, message):
    (tmp_path / name).write_bytes(make())
    refused = import_posts(home, tmp_path / name)
    assert refused.returncode == 1
    assert message in refused.stderr


def test_one_long_text_in_a_large_workbook_counts_once(home, tmp_path):
    (tmp_path / "posts.xlsx").write_bytes(workbook(text="Short"))
    assert import_posts(home, tmp_path / "posts.xlsx").returncode == 0
    assert query(home, "SELECT count(*) FROM posts") == [(5000,)]


def test_persons_refuses_a_gzip_bomb(home, tmp_path):
    (tmp_path / "texts.jsonl.gz").write_bytes(gzip.compress(b"a" * 10**7) * 20)
    refused = cli(home, "persons", tmp_path / "texts.jsonl.gz", check=False)
    assert "250 times the compressed size" in refused.stderr
