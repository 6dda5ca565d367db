"""Small archives, written by hand so that they can be damaged by hand, and an extraction in this process."""

import base64
import gzip
import hashlib
import uuid
from functools import cache

from backports import zstd

from crowdtrace.features.people import ArchiveOptions
from crowdtrace.features.people.stages import EXTRACT
from crowdtrace.pipeline.runner import run_command
from tests.support import query

DATE = "2009-03-01T12:00:00Z"
SENTENCE = "Barack Obama met John McCain in Washington."


def record(kind, block, url="http://news.test/", date=DATE, **headers):
    fields = {
        "WARC-Type": kind,
        "WARC-Record-ID": record_id(url, date),
        "WARC-Target-URI": url,
        "WARC-Date": date,
        **{name.replace("_", "-"): value for name, value in headers.items()},
        "Content-Length": len(block),
    }
    return _head("WARC/1.0", fields) + block + b"\r\n\r\n"


def record_id(url, date=DATE):
    return f"<urn:uuid:{uuid.uuid5(uuid.NAMESPACE_URL, url + date)}>"


def http(body, status="200 OK", **headers):
    fields = {"content_type": "text/html", **headers}
    return (
        _head(f"HTTP/1.1 {status}", {name.replace("_", "-"): value for name, value in fields.items()}) + body
    )


def html(sentence=SENTENCE):
    return f"<html><body><p>{sentence}</p></body></html>".encode()


def page(name="", date=DATE, body=None, **headers):
    body = html() if body is None else body
    return record("response", http(body, **headers), f"http://news.test/{name}", date)


def revisit(name, date, **headers):
    return record("revisit", http(b""), f"http://news.test/{name}", date, **headers)


def arc_page(name, body=None):
    block = http(body or html())
    return (
        f"http://news.test/{name} 127.0.0.1 20090301120000 text/html {len(block)}\n".encode() + block + b"\n"
    )


def digest(body):
    return "sha1:" + base64.b32encode(hashlib.sha1(body).digest()).decode()


def members(records, level=6):
    return [gzip.compress(one, level, mtime=0) for one in records]


@cache
def dictionary():
    return zstd.train_dict([page(str(number)) for number in range(200)], 2000)


def frames(records, zstd_dict=None):
    options = {zstd.CompressionParameter.checksum_flag: 1}
    return [zstd.compress(one, options=options, zstd_dict=zstd_dict) for one in records]


def skippable(content, magic=0x184D2A5D):
    """By default, a dictionary frame."""
    return magic.to_bytes(4, "little") + len(content).to_bytes(4, "little") + content


def write(file, records):
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(b"".join(members(records) if file.suffix == ".gz" else records))
    return file


def extract(home, *paths, name="news", **options):
    return "\n".join(
        run_command(home, [EXTRACT], ArchiveOptions(paths=list(map(str, paths)), name=name, **options))
    )


def pages_in(home, table="co_mentions"):
    return sorted(url.removeprefix("http://news.test/") for (url,) in query(home, f"SELECT url FROM {table}"))


def dropped(home):
    return dict(query(home, "SELECT reason, sum(records) FROM dropped_records GROUP BY 1"))


def _head(first_line, fields):
    return "\r\n".join([first_line, *(f"{name}: {value}" for name, value in fields.items()), "", ""]).encode()
