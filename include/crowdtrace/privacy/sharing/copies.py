"""Finding copies of withheld text in other texts: of the whole, of a sentence, or of what an edit removed."""

import re
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import polars as pl

from crowdtrace.platforms.naming import of_all_platforms
from crowdtrace.privacy.sharing.phrases import LONGEST_RUN, UNSPACED, WORDS, Phrases
from crowdtrace.privacy.sharing.pseudonyms import PSEUDONYM

# Anything shorter is more likely chance, unless it is marked as a quotation. A Chinese character is a word.
_FEWEST_WORDS, _FEWEST_BYTES = 4, 14
_STOCK_TEXT = rf"^\W*(?:{'|'.join(of_all_platforms('stock_texts'))})\W*$"

# Each of these marks the cuts in a text with a NUL. Many texts share a link, or mention the same people.
_LINK = r"(?i)https?://[!-~]+|[a-z0-9.-]+\.[a-z]{2,}/[!-~]*"
_END = rf"[!?…\n。！？；;।॥؟۔։።။។]|//|\.(?:\W|$)|\.(?<after>[{UNSPACED}])"
_ABBREVIATION = r"\b(\p{Lu}\p{Ll}{0,3}|\p{Ll}|\d+|etc|vs)\.\s"
_TAGS = rf"@?{PSEUDONYM}|#[^#\s]+#?"
# Chinese and Thai also end a sentence with a space.
_SPACE = rf"(?<before>[{UNSPACED}--\p{{Hangul}}])\s+(?<after>[{UNSPACED}])"
_CLAUSE = r"""[,，、،:：–—()（）"“”„«»「」『』]|\s-\s"""

# Each pattern, and the fewest words that count within it.
_QUOTATIONS = (
    (re.compile(r'["“”„«»「『＂]([^"“”„«»「」『』＂\n]{1,200})["“”«»」』＂]'), 1),
    (re.compile(r"(?<![a-zA-Z])['‘‚‹]([^\n]{1,200}?)['‘’›](?![a-zA-Z])"), 1),
    # After a mention's colon, only that author's own texts count.
    (re.compile(rf"(?m)(?:(?<!{PSEUDONYM})[:：]|^>) *([^\n.!?,。！？，:：/]{{1,200}})"), 2),
)


class Copies:
    def __init__(self) -> None:
        self._anywhere, self._if_quoted = Phrases(WORDS), Phrases(WORDS)

    def add(self, withheld: pl.DataFrame) -> None:
        """Each `text`, with its `author` as a repost would name them. Mentions are already replaced.

        With `standing_text`, the text is a version that an edit replaced, and what still stands is no copy.
        """
        texts = withheld.with_row_index("origin").filter(~pl.col("text").str.contains(_STOCK_TEXT))
        standing = None
        whole = _cut(texts, _LINK)
        parts = [_sentences(whole)]
        if "standing_text" in withheld.columns:
            standing = withheld["author"].fill_null("") + " " + withheld["standing_text"]
            parts.append(_removed_by_edits(texts))
        whole = _measured(whole)
        # A longer sentence is found by the runs of the whole text.
        sentences = _measured(pl.concat(parts).unique()).filter(pl.col("words") <= LONGEST_RUN)
        clauses = _cut(parts[0].filter(pl.col("text").str.contains(_CLAUSE)), _CLAUSE)
        clauses = _measured(clauses).filter(pl.col("words") <= LONGEST_RUN)
        # After its author's handle, as a repost has it, even the shortest text is a copy.
        reposted = _cut(texts.select("origin", text=pl.col("author") + " " + pl.col("text")), _LINK)
        reposted = _measured(reposted.filter(pl.col("text").str.contains(f"^@{PSEUDONYM}: ")))

        words, letters = pl.col("words"), pl.col("letters")
        distinctive = ((words >= _FEWEST_WORDS) | (letters.str.len_bytes() >= _FEWEST_BYTES)) & pl.col(
            "varied"
        )
        several = (words > 1) | (letters.str.len_chars() >= _FEWEST_BYTES)
        anywhere = pl.concat([whole.filter(distinctive), sentences.filter(distinctive & several), reposted])
        quoted = pl.concat([whole.filter(~distinctive), sentences.filter(several), clauses.filter(several)])
        for phrases, found in ((self._anywhere, anywhere), (self._if_quoted, quoted)):
            phrases.add(found["text"], None if standing is None else (found["origin"], standing))

    def replace(self, texts: pl.Series, replacement: Callable[[str], str]) -> pl.Series:
        texts = self._anywhere.replace(texts, replacement)
        for pattern, fewest_words in _QUOTATIONS if self._if_quoted else ():
            texts = self._replace_quoted(texts, pattern, fewest_words, replacement)
        return texts

    def _replace_quoted(
        self, texts: pl.Series, pattern: re.Pattern[str], fewest_words: int, replacement: Callable[[str], str]
    ) -> pl.Series:
        found = [(row, span) for row, text in enumerate(texts) if text for span in pattern.findall(text)]
        spans = pl.DataFrame(found, {"row": pl.UInt32, "span": pl.String}, orient="row")
        spans = spans.filter(self._if_quoted.is_phrase(spans["span"], fewest_words))
        copies, rows = set(spans["span"]), spans["row"].unique()

        def change(quotation: re.Match[str]) -> str:
            if quotation[1] not in copies:
                return quotation[0]
            start, end = (place - quotation.start() for place in quotation.span(1))
            return quotation[0][:start] + replacement(quotation[1]) + quotation[0][end:]

        changed = [pattern.sub(change, text) for text in texts.gather(rows)]
        return texts.clone().scatter(rows, changed) if changed else texts


def _cut(texts: pl.DataFrame, pattern: str) -> pl.DataFrame:
    parts = pl.col("text").str.replace_all(pattern, "${before}\0${after}").str.split("\0")
    return texts.select("origin", parts).explode("text").drop_nulls()


def _sentences(texts: pl.DataFrame) -> pl.DataFrame:
    """Where a sentence ends is often doubtful, so every reading counts."""
    abbreviating = texts.filter(pl.col("text").str.contains(_ABBREVIATION))
    abbreviating = abbreviating.with_columns(pl.col("text").str.replace_all(_ABBREVIATION, "$1 "))
    sentences = _cut(pl.concat([texts, abbreviating]), _END)
    for further in (_TAGS, _SPACE):
        divisible = sentences.filter(pl.col("text").str.contains(further))
        sentences = pl.concat([sentences, _cut(divisible, further)])
    return sentences


def _measured(passages: pl.DataFrame) -> pl.DataFrame:
    """The passages that have words other than pseudonyms, with their sizes. "哈哈哈哈" is not `varied`."""
    own = pl.col("text").str.replace_all(PSEUDONYM, " ").str.extract_all(WORDS)
    measured = passages.with_columns(own=own).select(
        "origin",
        "text",
        words=pl.col("own").list.len(),
        letters=pl.col("own").list.join(""),
        varied=(pl.col("own").list.len() == 1) | (pl.col("own").list.n_unique() > 1),
    )
    return measured.filter(pl.col("words") > 0)


def _removed_by_edits(texts: pl.DataFrame) -> pl.DataFrame:
    """The stretches of each text that share no three words in a row with its standing text."""
    words = pl.col("text", "standing_text").str.replace_all(_LINK, " ").str.extract_all(WORDS)
    removed = []
    for origin, old, new in texts.select("origin", words).iter_rows():
        standing = set(_triples(new))
        stands = [triple in standing for triple in _triples(old)]
        marked = [(any(stands[place : place + 3]), word) for place, word in enumerate(old)]
        for kept, stretch in groupby(marked, itemgetter(0)):
            if not kept:
                removed.append((origin, " ".join(word for _, word in stretch)))
    return pl.DataFrame(removed, texts.select("origin", "text").schema, orient="row")


def _triples(words: list[str]) -> Iterator[tuple[str, ...]]:
    padded = ["", "", *words, "", ""]
    return zip(padded, padded[1:], padded[2:], strict=False)
