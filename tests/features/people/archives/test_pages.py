"""From a record's bytes to its text."""

import gzip
import zlib
from io import BytesIO

import brotlicffi
import pytest

from crowdtrace.features.people.archives import pages
from crowdtrace.features.people.archives.pages import PageTooLargeError, open_record, read_text
from crowdtrace.features.people.archives.records import MAX_RECORD_BYTES, read_records
from crowdtrace.features.people.archives.stream import DamagedError, Stream
from tests.features.people.archives.warcs import SENTENCE, html, page


def text_of(body, **headers):
    data = page(body=body, **headers)
    [record] = read_records(Stream(BytesIO(data), len(data), packed=False), len(data), len(data))
    return read_text(open_record(record))


def chunked(body):
    chunks = [body[at : at + 7] for at in range(0, len(body), 7)]
    return b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in [*chunks, b""])


PACKERS = [
    ("identity", bytes),
    ("gzip", gzip.compress),
    ("X-GZIP", gzip.compress),
    ("identity", gzip.compress),
    ("deflate", zlib.compress),
    ("deflate", lambda body: zlib.compress(body, wbits=-15)),
    ("br", brotlicffi.compress),
    ("gzip", bytes),
    ("deflate", bytes),
    ("br", bytes),
    ("utf-8", bytes),
]


@pytest.mark.parametrize(("coding", "pack"), PACKERS)
@pytest.mark.parametrize("frame", [chunked, bytes])
def test_pages_are_unpacked_whether_or_not_the_headers_still_hold(coding, pack, frame):
    assert text_of(frame(pack(html())), content_encoding=coding, transfer_encoding="Chunked") == (
        SENTENCE,
        True,
    )


@pytest.mark.parametrize(
    ("coding", "pack"), [("gzip", gzip.compress), ("br", brotlicffi.Compressor(quality=1))]
)
def test_the_size_limit_holds_after_decompression(coding, pack):
    large = b" " * 2 * MAX_RECORD_BYTES
    with pytest.raises(PageTooLargeError):
        text_of(
            pack(large) if callable(pack) else pack.process(large) + pack.finish(), content_encoding=coding
        )


def test_corrupt_compression_is_damage_and_an_early_end_is_noted():
    packed = gzip.compress(html())
    with pytest.raises(DamagedError):
        text_of(packed[:20] + bytes(20) + packed[40:], content_encoding="gzip")
    assert text_of(packed[:-9], content_encoding="gzip") == (SENTENCE, False)


@pytest.mark.parametrize(
    ("text", "encoding", "label", "meta"),
    [
        ("François Mitterrand’s œuvre", "cp1252", "iso-8859-1", ""),
        ("François Mitterrand’s œuvre", "cp1252", "", "windows-1252"),
        ("François Mitterrand’s œuvre", "cp1252", "utf-8", "iso-8859-1"),
        ("François Mitterrand’s œuvre", "utf-8", "iso-8859-1", "iso-8859-1"),
        ("François Mitterrand’s œuvre", "utf-8-sig", "nonsense", ""),
        ("François Mitterrand’s œuvre", "utf-16", "", ""),
        ("François Mitterrand", "cp1252", "", ""),
        ("François Mitterrand", "cp1252", "utf-8", "utf-8"),
        ("Борис Ельцин встретил Михаила Горбачёва", "koi8-r", "KOI8-R", ""),
        ("Борис Ельцин встретил Михаила Горбачёва", "cp1251", "", ""),
        ("小泉純一郎と安倍晋三", "shift_jis", "", "x-sjis"),
        ("小泉純一郎と安倍晋三", "iso2022_jp", "ISO-2022-JP", ""),
        ("温家宝会见了朱镕基", "gbk", "gb2312", ""),
    ],
)
def test_old_and_mislabelled_encodings(text, encoding, label, meta):
    body = ((f'<meta charset="{meta}">' if meta else "") + f"<p>{text}</p>").encode(encoding)
    assert text_of(body, content_type=f"text/html; charset={label}")[0] == text


@pytest.mark.parametrize("stray", [b"\xc3", b"\xff<p>More.</p>"])
def test_one_bad_byte_does_not_spoil_a_utf8_page(stray):
    sentence = "François Mitterrand a reçu José María Aznar à l’Élysée."
    text, _ = text_of(html(sentence) + stray, content_type="text/html; charset=utf-8")
    assert text.startswith(sentence)


def test_an_encoding_that_passes_for_utf8_is_noticed():
    assert pages.is_garbled(text_of("<p>小泉純一郎と安倍晋三</p>".encode("iso2022_jp"))[0])


PAGE = """<!doctype html><title>Title</title><style>p {}</style><script>if (a<b) x("<p>")</script><!--<p>-->
<svg class="icon"/><p title="a > b">One <b>bold</b>
line &amp; 1 < 2<table><tr><td>Cell</td><td>Next</td></table><img alt="Alt">"""


@pytest.mark.parametrize("padding", ["", "<i></i>" * 3000])
def test_text_is_a_paragraph_to_a_line_on_small_and_large_pages(padding):
    lines = [line.strip() for line in pages.visible_text(PAGE + padding).splitlines() if line.strip()]
    assert lines == ["One bold line & 1 < 2", "Cell", "Next"]


@pytest.mark.parametrize(
    "hostile",
    [
        "<ul><li>x" * 20_000,
        "".join(f"<p><b a={number}>x</p>" for number in range(20_000)),
        "<p>" + "".join(f"<b a={number}>" for number in range(1500)) + "<p>x" * 1500,
        "<a " + " ".join(f"a{number}" for number in range(50_000)) + ">",
        f"<p><b a='>{'x' * 100_000}'>" + "<p>x" * 1500,
        "<<b>ul><<b>li>" * 20_000,
    ],
    ids=[
        "nesting",
        "reopening",
        "reopening within the limit",
        "attributes",
        "long attribute",
        "tags within tags",
    ],
)
def test_the_parser_never_sees_what_would_take_it_quadratic_time(hostile, monkeypatch):
    parsed = []
    parse = pages.extract_plain_text
    monkeypatch.setattr(
        pages, "extract_plain_text", lambda text, **how: parsed.append(text) or parse(text, **how)
    )
    assert pages.visible_text(f"{hostile}<p>{SENTENCE}").endswith(SENTENCE)
    assert "<" not in parsed[0].replace("<br>", "")


def test_a_page_in_several_gzip_members_is_read_to_its_end_or_to_a_limit():
    first, *rest = (gzip.compress(part) for part in (b"<p>One ", b"two ", b"three</p>"))
    text, whole = text_of(first + b"".join(rest), content_encoding="gzip")
    assert (text.strip(), whole) == ("One two three", True)
    assert not text_of(first + rest[0] * 100, content_encoding="gzip")[1]
    with pytest.raises(PageTooLargeError):
        text_of(gzip.compress(b" " * MAX_RECORD_BYTES) * 2, content_encoding="gzip")
