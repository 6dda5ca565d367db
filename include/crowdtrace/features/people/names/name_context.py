"""The few places in the rest of a document that may say who is meant by the names in a pair."""

from collections.abc import Iterator

from crowdtrace.features.people.names.crf import RUN
from crowdtrace.features.people.names.language import CAPITALISED_WORD, FEMALE_TITLES
from crowdtrace.features.people.names.lexicon import UNKNOWN, Lexicon
from crowdtrace.features.people.names.mentions import without_titles
from crowdtrace.features.people.names.resolver import Mention

_MARGIN_CHARACTERS = 40


def find_context(
    lines: dict[str, list[str]],
    read: dict[str, list[Mention]],
    unclaimed: dict[str, list[Mention]],
    lexicon: Lexicon,
) -> list[str]:
    """Snippets with one name each, from `lines` and their name words."""
    # For each word that matters, the first words of the names it ends, and itself if it stands alone.
    wanted: dict[str, set[str]] = {}
    for sentence, others in unclaimed.items():
        mentions = read[sentence] + others
        for mention in mentions if len(mentions) > 1 else ():
            if words := CAPITALISED_WORD.findall(mention.name):
                wanted.setdefault(words[-1], set()).add(words[0])
    seen = {mention.name for mentions in read.values() for mention in mentions}
    return [
        snippet
        for line, words in lines.items()
        if not wanted.keys().isdisjoint(words) and line not in read
        for snippet in _snippets(line, wanted, seen, lexicon)
    ]


def _snippets(line: str, wanted: dict[str, set[str]], seen: set[str], lexicon: Lexicon) -> Iterator[str]:
    runs = [(0, 0), *(run.span() for run in RUN.finditer(line)), (len(line), len(line))]
    for (_, left), (start, end), (right, _) in zip(runs, runs[1:], runs[2:], strict=False):
        run = line[start:end]
        if " " not in run or run in seen:
            continue
        words = CAPITALISED_WORD.findall(run)
        if all(word not in wanted or wanted[word].isdisjoint(words) for word in words):
            continue
        # "Mrs Clinton" matters too: she shows that "Clinton" need not be Bill.
        name = run if words[0] in FEMALE_TITLES else line[slice(*without_titles(line, start, end))]
        if " " in name and name not in seen and _may_be_full_name(words, lexicon):
            seen.add(name)
            # So does the "Bill" of "Bill and Hillary Clinton".
            limit = line.rfind(" ", max(0, left - 20), left) + 1 if line[left:start] == " and " else left
            yield line[max(limit, start - _MARGIN_CHARACTERS) : min(right, end + _MARGIN_CHARACTERS)]


def _may_be_full_name(words: list[str], lexicon: Lexicon) -> bool:
    """Not "Davis Cup", but "Will Davis", "Mrs Davis" and "J. Davis"."""
    plausible = sum(
        word not in lexicon.ordinary or word in FEMALE_TITLES or lexicon.look_up(word).given != UNKNOWN.given
        for word in words
    )
    return plausible >= min(2, len(words))
