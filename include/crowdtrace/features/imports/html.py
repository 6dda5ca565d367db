"""Stack Exchange's HTML as readable text, in SQL.

Patterns are enough, as the site writes that HTML itself: it quotes attributes and escapes any other < or >.
"""

import html

from duckdb.sqltypes import VARCHAR

from crowdtrace.store.sql import Connection, literal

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
