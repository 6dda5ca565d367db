from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.features.people.names.extract import CROWDED_SENTENCE, ExtractOptions, Extractor

NAMES = tuple(f"Ann {letter}ay" for letter in "BCDFGHJKLMNPR")
CLOSE, WHOLE = (
    Extractor(ExtractOptions(names=NAMES, names_only=True, whole_sentence=whole)) for whole in (False, True)
)


def test_a_sentence_with_only_a_distant_pair_is_read():
    text = "Barack Obama spoke.\nOn Monday, Obama flew home after a long and bitter talk with Vladimir Putin."
    assert Extractor(ExtractOptions()).extract(text).co_mentions == []
    [pair] = Extractor(ExtractOptions(whole_sentence=True)).extract(text).co_mentions
    assert (pair.persons, pair.written) == (("Barack Obama", "Vladimir Putin"), ("Obama", "Vladimir Putin"))
    assert (pair.pattern, pair.distant) == ("flew home after a long and bitter talk with", True)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(NAMES[:5]), st.integers(1, 6)), min_size=2, max_size=8))
def test_every_two_persons_are_paired_and_the_close_pairs_stay_as_they_were(parts):
    sentence = " ".join(f"{name}{' and' * words}" for name, words in parts)
    found, persons = WHOLE.extract(sentence).co_mentions, {name for name, _ in parts}
    assert [each for each in found if not each.distant] == CLOSE.extract(sentence).co_mentions
    pairs = [frozenset((each.person1, each.person2)) for each in found]
    assert set(pairs) == set(map(frozenset, combinations(persons, 2)))
    for each, pair in zip(found, pairs, strict=True):
        assert (set(each.persons), each.weight) == (persons, 1 / len(persons))
        assert f"{each.written[0]} {each.pattern} {each.written[1]}" in sentence
        assert not each.distant or pairs.count(pair) == 1


def test_a_long_list_of_names_gives_only_its_close_pairs_and_counts_the_rest():
    assert len(WHOLE.extract(", ".join(NAMES[:12])).co_mentions) == 66
    crowded = WHOLE.extract(", ".join(NAMES))
    assert (len(crowded.co_mentions), crowded.dropped) == (12, {CROWDED_SENTENCE: 78 - 12})
