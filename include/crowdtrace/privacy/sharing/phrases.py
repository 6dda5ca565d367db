"""Finding any of millions of phrases in texts, as whole words in any case, at eight bytes a phrase."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from crowdtrace.privacy.sharing.pseudonyms import PSEUDONYM

Hashes = NDArray[np.uint64]

# Scripts without spaces have a word to each character. So has Korean, which joins particles to its words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ーｰ\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
# Accents, and the parts of decomposed kana and Hangul.
_MARKS = r"\p{M}ﾞﾟ\u1160-\u11ff"
# Soft hyphens and joiners stand inside words, and change nothing that a reader sees.
_INVISIBLE = r"\xad\u200c\u200d\u2060\ufeff"
_LETTER = rf"[\p{{L}}\p{{N}}--{UNSPACED}]"
_SPACED_WORD = rf"{_LETTER}(?:[{_INVISIBLE}]*{_LETTER}|\p{{M}})*"
WORDS = rf"{PSEUDONYM}|{_SPACED_WORD}|[[{UNSPACED}]&&[\p{{L}}\p{{N}}]][{_MARKS}]*"
WORDS_AND_SIGNS = rf"{WORDS}|[^\s\p{{Cf}}\p{{M}}]"
# A change of script parts words too.
SCRIPT_RUNS = (
    rf"{PSEUDONYM}|{_SPACED_WORD}|[\p{{Katakana}}ーｰ{_MARKS}]+|[{UNSPACED}{_MARKS}--\p{{Katakana}}]+"
)

# A longer phrase is found by any run of this many of its words, and so is a part of it.
LONGEST_RUN = 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_SIEVE_BITS = 24


class Phrases:
    """Add all the phrases before the first search."""

    def __init__(self, word: str, any_case: bool = True) -> None:
        self._word, self._any_case = word, any_case
        self._longest = 0
        self._added = [np.empty(0, np.uint64)]

    def __bool__(self) -> bool:
        return bool(self._longest)

    def add(self, phrases: pl.Series, unless_in: tuple[pl.Series, pl.Series] | None = None) -> None:
        """`unless_in` is a row number for each phrase, and texts. Runs in that row's text are left out."""
        words = self._words(phrases)
        rows = words["row"].to_numpy()
        sizes = np.minimum(np.bincount(rows), LONGEST_RUN)[rows]
        longest = int(sizes.max(initial=0))
        if unless_in:
            origins, others = unless_in[0].to_numpy()[rows], self._words(unless_in[1])
            their_rows, their_runs = others["row"].to_numpy(), self._runs(others, longest)
        for size, hashes, whole in self._runs(words, longest):
            starts = np.flatnonzero(whole & (sizes[: len(hashes)] == size))
            if unless_in and (theirs := next(their_runs, None)):
                places = np.flatnonzero(theirs[2])
                there = theirs[1][places] * _MIXER + their_rows[places]
                starts = starts[~np.isin(hashes[starts] * _MIXER + origins[starts], there)]
            if len(starts):
                self._added.append(hashes[starts])
                self._longest = max(self._longest, size)

    def is_phrase(self, texts: pl.Series, fewest_words: int) -> NDArray[np.bool_]:
        """Whether each text is one of the phrases, with no word before or after it."""
        words = self._words(texts)
        rows = words["row"].to_numpy()
        sizes = np.bincount(rows, minlength=len(texts))[rows]
        found = np.zeros(len(texts), np.bool_)
        found[rows[(self._reach(words) == sizes) & (sizes >= fewest_words)]] = True
        return found

    def replace(self, texts: pl.Series, replacement: Callable[[str], str]) -> pl.Series:
        """Matches that overlap are replaced as one."""
        if not self._longest:
            return texts
        words = self._words(texts)
        reach = self._reach(words)
        if not reach.any():
            return texts
        words = words.with_columns(reach=reach).filter((pl.col("reach") > 0).any().over("row"))
        rows = words["row"].unique(maintain_order=True)
        ends = texts.gather(rows).str.extract_all(rf"(?s).*?(?:{self._word})").explode().str.len_chars()
        words = words.with_columns(end=ends).with_columns(pl.col("end").cum_sum().over("row"))
        first = np.flatnonzero(words["reach"].to_numpy())
        matches = words[first].select(
            "row",
            start=pl.col("end") - pl.col("word").str.len_chars(),
            end=words["end"].gather(first + words["reach"].to_numpy()[first] - 1),
        )
        spans = matches.group_by("row", maintain_order=True).agg("start", "end")
        changed = [
            _spliced(text, zip(starts, stops, strict=True), replacement)
            for text, starts, stops in spans.select(texts.gather(rows), "start", "end").iter_rows()
        ]
        return texts.clone().scatter(rows, changed)

    def _words(self, texts: pl.Series) -> pl.DataFrame:
        listed = pl.DataFrame({"word": texts.str.extract_all(self._word)}).with_row_index("row")
        return listed.explode("word").drop_nulls()

    @cached_property
    def _hashes(self) -> Hashes:
        hashes = np.concatenate(self._added)
        self._added.clear()
        hashes.sort()
        return hashes

    @cached_property
    def _sieve(self) -> NDArray[np.bool_]:
        """Most runs are ruled out by this, which is much quicker than searching."""
        sieve = np.zeros(2**_SIEVE_BITS, np.bool_)
        for part in np.array_split(self._hashes, 64):
            sieve[part >> (64 - _SIEVE_BITS)] = True
        return sieve

    def _hashed(self, words: pl.Series) -> Hashes:
        """Words repeat a lot, so each is folded once."""
        distinct = words.unique()
        return words.replace_strict(
            distinct, self._folded(distinct).hash(), return_dtype=pl.UInt64
        ).to_numpy()

    def _folded(self, words: pl.Series) -> pl.Series:
        """One spelling for all that look alike. Upper case also joins ß with SS, and Greek's two sigmas."""
        words = words.str.normalize("NFKC")
        if self._any_case:
            words = (
                words.str.to_lowercase().str.to_uppercase().str.normalize("NFKC").str.replace_all("İ", "I")
            )
        return words.str.replace_all(rf"[{_INVISIBLE}\p{{Variation_Selector}}]", "").replace("’", "'")

    def _runs(self, words: pl.DataFrame, longest: int) -> Iterator[tuple[int, Hashes, NDArray[np.bool_]]]:
        """For each size, the hash of the run that starts at each word, and whether it stays in one text."""
        if words.is_empty():
            return
        single = self._hashed(words["word"])
        rows, hashes = words["row"].to_numpy(), single
        for size in range(1, min(longest, len(single)) + 1):
            if size > 1:
                hashes = hashes[:-1] * _MIXER + single[size - 1 :]
            yield size, hashes, rows[: len(hashes)] == rows[size - 1 :]

    def _reach(self, words: pl.DataFrame) -> NDArray[np.int64]:
        """The number of words in the longest match that starts at each word."""
        reach = np.zeros(len(words), np.int64)
        for size, hashes, whole in self._runs(words, self._longest):
            likely = np.flatnonzero(whole & self._sieve[hashes >> (64 - _SIEVE_BITS)])
            places = np.searchsorted(self._hashes, hashes[likely]) % len(self._hashes)
            reach[likely[self._hashes[places] == hashes[likely]]] = size
        return reach


def _spliced(text: str, spans: Iterable[tuple[int, int]], replacement: Callable[[str], str]) -> str:
    merged: list[list[int]] = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    parts, done = [], 0
    for start, end in merged:
        parts += [text[done:start], replacement(text[start:end])]
        done = end
    return "".join([*parts, text[done:]])
