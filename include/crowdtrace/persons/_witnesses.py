"""The few places in the rest of a document that may say who is meant by the names in a pair."""

from crowdtrace.persons._cast import Mention
from crowdtrace.persons._features import RUN
from crowdtrace.persons._letters import CAPITALISED_WORD
from crowdtrace.persons._lexicon import Lexicon
from crowdtrace.persons._tidy import without_titles
from crowdtrace.persons._vocabulary import FEMALE_TITLES

_MARGIN_CHARACTERS = 40


def find_witnesses(
    lines: list[tuple[str, list[str]]], read: dict[str, list[Mention]], lexicon: Lexicon
) -> list[str]:
    """Snippets, each with one run of capitalised words. `lines` come with their telling words."""
    wanted = _wanted_words(read, lexicon)
    seen = {mention.name for mentions in read.values() for mention in mentions}
    snippets = []
    for line, words in lines:
        if line in read or wanted.isdisjoint(words):
            continue
        runs = [(0, 0), *(run.span() for run in RUN.finditer(line)), (len(line), len(line))]
        for (_, left), (start, end), (right, _) in zip(runs, runs[1:], runs[2:], strict=False):
            run = line[start:end]
            if " " not in run or wanted.isdisjoint(CAPITALISED_WORD.findall(run)):
                continue
            name = line[slice(*without_titles(line, start, end))]
            # "Mrs Clinton" matters too: she shows that "Clinton" need not be Bill.
            key = run if run.partition(" ")[0].rstrip(".") in FEMALE_TITLES else name
            if " " in key and key not in seen:
                seen.add(key)
                snippets.append(
                    line[max(left, start - _MARGIN_CHARACTERS) : min(right, end + _MARGIN_CHARACTERS)]
                )
    return snippets


def _wanted_words(read: dict[str, list[Mention]], lexicon: Lexicon) -> set[str]:
    wanted: set[str] = set()
    for sentence, mentions in read.items():
        if not mentions:
            continue
        named = {word for mention in mentions for word in CAPITALISED_WORD.findall(mention.name)}
        # The document may yet show that these are short names.
        unclaimed = [word for word in lexicon.telling_words(sentence) if word not in named]
        wanted.update(unclaimed)
        if len(mentions) + len(unclaimed) > 1:
            for mention in mentions:
                wanted.update(CAPITALISED_WORD.findall(mention.name)[-1:])
    return wanted
