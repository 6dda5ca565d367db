"""Scrubbing text of mentions, of copies of withheld words, and of the names that the store knows."""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import chain

import polars as pl

from crowdtrace.privacy.sharing.copies import Copies
from crowdtrace.privacy.sharing.mentions import replace_all_mentions
from crowdtrace.privacy.sharing.names import KnownNames
from crowdtrace.privacy.sharing.pseudonyms import PSEUDONYM, Pseudonyms
from crowdtrace.store.tables import MARK

# What a repost carries of another's words, after "//@name:" or "RT @name:".
_REPOSTED = re.compile(
    rf"(?s)(?P<sign>//|\bRT )(?P<author>@anon_\w+|{re.escape(MARK)})\s?[:：].*?(?=(?://|\bRT )[@\[]|$)"
)


class Scrubber:
    def __init__(
        self,
        pseudonyms: Pseudonyms,
        names: Iterable[pl.DataFrame],
        withdrawn: Iterable[pl.DataFrame],
        replaced_by_edits: Iterable[pl.DataFrame],
    ) -> None:
        self._pseudonyms = pseudonyms
        self._names = KnownNames(names, self._without_mentions)
        # The store no longer has their withheld words, so a copy is recognised only by the author's name.
        self._authors_of_lost_text = {MARK}
        self._copies = Copies()
        for withheld in chain(withdrawn, replaced_by_edits):
            self._learn(withheld)

    def scrub(self, texts: pl.Series, replaced: Counter[str]) -> pl.Series:
        def for_copy(_: str) -> str:
            replaced["Copies of withheld text replaced"] += 1
            return "[withheld]"

        def for_repost(found: re.Match[str]) -> str:
            return (
                found["sign"] + for_copy(found[0])
                if found["author"] in self._authors_of_lost_text
                else found[0]
            )

        def for_name(name: str) -> str:
            # The rest of a mention, as in "@Ana Example".
            if mention := re.match(f"@{PSEUDONYM}", name):
                return mention[0]
            replaced["Names without an @ replaced"] += 1
            # If it is only a word that someone goes by, the sentence would give their pseudonym away.
            return self._pseudonyms.handle(name) if re.search(r"[\d._]", name) else "[name]"

        # Mentions go first: with a part cut out, they could no longer be told by their form.
        texts = replace_all_mentions(texts, self._pseudonyms, replaced)
        rows = texts.str.contains(r"(?://|RT )[@\[]").arg_true()
        if changed := [_REPOSTED.sub(for_repost, text) for text in texts.gather(rows)]:
            texts = texts.clone().scatter(rows, changed)
        return self._names.replace(self._copies.replace(texts, for_copy), for_name)

    def _learn(self, withheld: pl.DataFrame) -> None:
        author = self._without_mentions("@" + withheld["handle"].str.strip_chars_start("@") + ":")
        self._authors_of_lost_text.update(
            author.filter(withheld["text"].is_null()).drop_nulls().str.strip_suffix(":")
        )
        texts = withheld.drop("handle").with_columns(author=author).drop_nulls("text")
        texts = texts.with_columns(self._without_mentions(text) for text in texts.drop("author"))
        self._copies.add(texts)

    def _without_mentions(self, texts: pl.Series) -> pl.Series:
        return replace_all_mentions(texts, self._pseudonyms, Counter())
