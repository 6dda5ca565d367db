"""JSON can spell half a surrogate pair, as when an emoji is cut in two. That has no UTF-8 form."""

import re

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# An escaped backslash or a whole pair, which stay; or else a half.
_ESCAPE = re.compile(r"(?i)(\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w)|\\ud[89a-f]\w\w")


def without_half_characters(json: str) -> str:
    return _ESCAPE.sub(lambda found: found[1] or "\ufffd", json) if _SURROGATE.search(json) else json
