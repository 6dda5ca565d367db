"""A web page's bytes as text."""

import re
from contextlib import suppress

from resiliparse.parse.encoding import bytes_to_str, detect_encoding, map_encoding_to_html5

_CHARSET = re.compile(r"""charset\s*=\s*["']?([\w.:-]{1,40})""", re.IGNORECASE | re.ASCII)


def decode(content: bytes, content_type: str) -> str:
    """UTF-8 comes first whatever the label says, since other encodings are hardly ever valid UTF-8."""
    labelled = [map_encoding_to_html5(label, False) for label in _CHARSET.findall(content_type)[:1]]
    # ISO-2022-JP is all ASCII, so it would pass for UTF-8.
    first = "iso2022_jp" if labelled == ["iso2022_jp"] else "utf-8-sig"
    # Most pages need no detection, which would add a tenth to their time.
    with suppress(UnicodeDecodeError):
        return content.decode(first)
    detected = [detect_encoding(content, from_html_meta=meta) for meta in (True, False)]
    return bytes_to_str(content, "utf-8", "replace", filter(None, labelled + detected))
