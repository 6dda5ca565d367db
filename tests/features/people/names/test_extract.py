import unicodedata
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.features.people.names.documents import LONG_SENTENCE
from crowdtrace.features.people.names.extract import (
    IDENTICAL_NAMES,
    NICKNAME,
    CoMention,
    ExtractOptions,
    Extractor,
)
from crowdtrace.features.people.names.sentences import count_words

DEFAULT = Extractor(ExtractOptions())


def triples(text, **options):
    extractor = Extractor(ExtractOptions(**options)) if options else DEFAULT
    return [(each.person1, each.pattern, each.person2) for each in extractor.extract(text).co_mentions]


def test_the_papers_example():
    sentence = "Barack Obama and his rival John McCain met in Ohio."
    both = ("Barack Obama", "John McCain")
    assert DEFAULT.extract(f"Menu\nIt rained. {sentence} It was late.").co_mentions == [
        CoMention("Barack Obama", "and his rival", "John McCain", 0.5, sentence, both, both)
    ]


def test_weight_counts_every_distinct_person_but_only_neighbours_pair():
    found = DEFAULT.extract(
        "Angela Merkel, Tony Blair and Jacques Chirac flew home after a long talk with Vladimir Putin, "
        "which had been the idea of Angela Merkel."
    ).co_mentions
    assert [(each.person1, each.person2, each.weight) for each in found] == [
        ("Angela Merkel", "Tony Blair", 1 / 4),
        ("Tony Blair", "Jacques Chirac", 1 / 4),
    ]


def test_titles_are_pattern_words():
    assert triples("Barack Obama met Prime Minister Gordon Brown.") == [
        ("Barack Obama", "met Prime Minister", "Gordon Brown")
    ]
    longer = "Barack Obama met with Prime Minister Gordon Brown."
    assert triples(longer) == []
    assert triples(longer, max_pattern_words=4) == [
        ("Barack Obama", "met with Prime Minister", "Gordon Brown")
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Sen. John McCain chose Gov. Sarah Palin.", ("John McCain", "chose Gov.", "Sarah Palin")),
        ("Barack Obama’s rival John McCain spoke.", ("Barack Obama", "’s rival", "John McCain")),
        ("George W. Bush thanked Ban Ki-moon.", ("George W. Bush", "thanked", "Ban Ki-moon")),
        (
            "Charles de Gaulle never met Bashar al-Assad.",
            ("Charles de Gaulle", "never met", "Bashar al-Assad"),
        ),
        ("Lech Wałęsa met Recep Tayyip Erdoğan.", ("Lech Wałęsa", "met", "Recep Tayyip Erdoğan")),
        ("Barack\xa0Obama met Martin O’Malley.", ("Barack Obama", "met", "Martin O'Malley")),
        ("BARACK OBAMA met Angela Merkel.", ("Barack Obama", "met", "Angela Merkel")),
        ('Edward "Ted" Kennedy backed Barack Obama.', ("Edward Kennedy", "backed", "Barack Obama")),
        ("Rosa Parks met Martin Luther King, Jr. there.", ("Rosa Parks", "met", "Martin Luther King Jr")),
    ],
)
def test_names_come_out_whole_and_bare(text, expected):
    assert triples(text) == [expected]


@pytest.mark.parametrize("form", ["NFC", "NFD"])
def test_accents_are_composed(form):
    text = unicodedata.normalize(form, "François Mitterrand met Helmut Kohl in Verdun.")
    assert triples(text) == [("François Mitterrand", "met", "Helmut Kohl")]


@pytest.mark.parametrize(
    "text",
    [
        "The court upheld Roe v. Wade on Monday.",
        "The court upheld Roe vs. Wade on Monday.",
        "Fannie Mae and Freddie Mac said they had lost money.",
        "They met Tony Blair. Gordon Brown stayed away.",
        "He said, “I met Tony Blair. Gordon Brown stayed away.”",
        "Tony Blair\nand Gordon Brown",
        "New York and Los Angeles are large.",
        "",
    ],
)
def test_what_is_no_pair(text):
    assert triples(text) == []


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("Tony Blair praised Tony Blair.", IDENTICAL_NAMES),
        ("Tony Blair praised Blair.", IDENTICAL_NAMES),
        ("Samuel Clemens, known as Mark Twain, wrote it.", NICKNAME),
        ("Tony Blair met Gordon Brown " + "again and " * 70 + "again.", LONG_SENTENCE),
    ],
)
def test_drops_are_counted_by_reason(text, reason):
    extraction = DEFAULT.extract(text)
    assert (extraction.co_mentions, extraction.dropped) == ([], Counter({reason: 1}))


def test_a_repeated_sentence_is_an_entry_each_time():
    assert len(triples("Tony Blair met Gordon Brown.\n" * 3)) == 3


@pytest.mark.parametrize(
    ("elsewhere", "short", "expected"),
    [
        ("Senator Barack Obama spoke on Monday.", "Obama", "Barack Obama"),
        ("Barack Obama spoke on Monday.", "President Obama", "Barack Obama"),
        ("Nobody spoke.", "Obama", "Obama"),
        ("Barack Obama spoke.\nMichelle Obama listened.", "Obama", "Obama"),
        ("Xi Jinping spoke on Monday.", "Xi", "Xi Jinping"),
        ("Bashar al-Assad spoke on Monday.", "Assad", "Bashar al-Assad"),
        ("Andrés Manuel López Obrador spoke.", "López Obrador", "Andrés Manuel López Obrador"),
        ("Hillary Clinton spoke.\nHillary Rodham Clinton left.", "Clinton", "Hillary Clinton"),
        ("Hillary Clinton spoke.", "Bill Clinton", "Bill Clinton"),
        ("Hillary Clinton spoke.", "Mr. Clinton", "Clinton"),
        ("Hillary Clinton spoke.", "former President Clinton", "Clinton"),
        ("Hillary Clinton spoke.", "her husband, President Clinton", "Clinton"),
        ("Bill Clinton spoke.", "Mrs. Clinton", "Clinton"),
        ("Bill Clinton spoke.\nMrs. Clinton listened.", "Clinton", "Clinton"),
        ("Bill and Hillary Clinton spoke.", "Clinton", "Clinton"),
        ("Bill Clinton spoke.\nHillary Clinton listened.", "Clinton", "Clinton"),
        ("Bill Clinton spoke.\nHillary Clinton listened.", "Mrs. Clinton", "Hillary Clinton"),
        ("Bill Clinton spoke.\nHillary Clinton listened.", "Mr. Clinton", "Bill Clinton"),
        ("George W. Bush spoke.\nGeorge H. W. Bush listened.", "Bush", "Bush"),
        ("Donald Trump Jr. spoke on Monday.", "Trump", "Trump"),
    ],
)
def test_a_short_name_is_joined_only_when_the_document_leaves_no_doubt(elsewhere, short, expected):
    sentence = f"On Friday, {short} thanked John McCain."
    for text in f"{elsewhere}\n{sentence}", f"{sentence}\n{elsewhere}":
        assert (expected, "thanked", "John McCain") in triples(text)


def test_father_and_son_in_one_sentence_stay_two():
    assert triples("John Adams raised John Quincy Adams.") == [("John Adams", "raised", "John Quincy Adams")]


def test_nothing_carries_over_between_documents():
    triples("Barack Obama thanked John McCain.")
    assert triples("On Friday, Obama thanked McCain.") == [("Obama", "thanked", "McCain")]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (("习近平", "奥巴马"), "天气很好。习近平会见了奥巴马。", [("习近平", "会见了", "奥巴马")]),
        (("习近平", "奥巴马"), "习近平昨天上午在北京人民大会堂会见了奥巴马。", []),
        (("李明", "李明博", "金正日"), "李明博和金正日", [("李明博", "和", "金正日")]),
        (("문재인", "김정은"), "문재인과 김정은이 만났다.", [("문재인", "과", "김정은")]),
        (
            ("محمد مرسي", "حسني مبارك"),
            "خلف محمد مرسي الرئيس حسني مبارك",
            [("محمد مرسي", "الرئيس", "حسني مبارك")],
        ),
        (
            ("Борис Ельцин", "Билл Клинтон"),
            "Борис Ельцин прибыл.\nВчера Билл Клинтон и Ельцин спорили.",
            [("Билл Клинтон", "и", "Борис Ельцин")],
        ),
        (("Jörg Haß", "Uwe Ende"), "JÖRG HASS traf Uwe  Ende.", [("Jörg Haß", "traf", "Uwe Ende")]),
        (("Ann", "Rice"), "Ann ate rice. Anniversary cake pleased Rice.", []),
    ],
)
@pytest.mark.parametrize("names_only", [True, False])
def test_listed_names_serve_other_languages(names, text, expected, names_only):
    assert triples(text, names=names, names_only=names_only) == expected


def test_the_list_adds_to_the_model_without_cutting_names_short():
    text = "Sitting Bull never met Barack Obama."
    assert triples(text, names=("Sitting Bull", "Obama")) == [("Sitting Bull", "never met", "Barack Obama")]


def test_the_fingerprint_follows_the_options():
    changes = [{}, {"max_pattern_words": 2}, {"names": ("A",)}, {"names": ("B",)}, {"names_only": True}]
    assert len({Extractor(ExtractOptions(**change)).fingerprint for change in changes}) == len(changes)
    assert Extractor(ExtractOptions()).fingerprint == DEFAULT.fingerprint


PARTS = st.sampled_from(
    [
        *("Tony Blair", "Blair", "Mrs.", "Angela Merkel", "McCain", "J.", "al-", "de", "President", "Jr."),
        *(
            "and",
            "met",
            "v.",
            "the",
            "'s",
            ",",
            ".",
            '"',
            "(",
            ")",
            "-",
            "\n",
            "\u0301",
            "\ud800",
            "李明",
            "İ",
        ),
    ]
)
TEXTS = st.lists(st.tuples(PARTS | st.text(max_size=3), st.sampled_from([" ", " ", ""])), max_size=25).map(
    lambda parts: "".join(part + gap for part, gap in parts)
)
LISTING = Extractor(ExtractOptions(names=("李明", "Blair", "İ")))


@settings(max_examples=300)
@given(TEXTS, st.sampled_from([DEFAULT, LISTING]))
def test_any_text_gives_well_formed_entries(text, extractor):
    for each in extractor.extract(text).co_mentions:
        assert each.person1
        assert each.person2 not in ("", each.person1)
        assert count_words(each.pattern) <= 3
        assert 0 < each.weight <= 0.5
        assert each.pattern in " ".join(each.sentence.split())
        assert unicodedata.is_normalized("NFC", each.person1 + " " + each.sentence)
        assert each.sentence.encode()


@settings(max_examples=300)
@given(TEXTS, st.sampled_from([DEFAULT, LISTING]))
def test_spans_are_ordered_apart_and_trimmed(text, extractor):
    [spans] = extractor.find_persons([text])
    edges = [edge for span in spans for edge in span]
    assert edges == sorted(edges)
    for start, end in spans:
        assert 0 <= start < end <= len(text)
        assert text[start:end] == text[start:end].strip()
