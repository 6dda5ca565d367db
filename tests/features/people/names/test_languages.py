import json
from collections import Counter

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.person_languages import TARGETS, measure
from crowdtrace.features.people.commands import extract, persons
from crowdtrace.features.people.languages import measured_figures
from crowdtrace.features.people.names import extract as extraction
from crowdtrace.features.people.names import network
from crowdtrace.features.people.names.extract import FOREIGN_PARAGRAPH, NICKNAME, ExtractOptions, Extractor
from crowdtrace.features.people.names.identify import identify
from crowdtrace.features.people.names.latin import LatinFinder
from crowdtrace.features.people.names.lexicon import MODEL_FOLDER
from crowdtrace.features.people.names.transformer import Piece, merge_pieces
from tests.features.people.texts import GERMAN, ITALIAN

DEFAULT = Extractor(ExtractOptions())


def triples(text, extractor=DEFAULT):
    return [(each.person1, each.pattern, each.person2) for each in extractor.extract(text).co_mentions]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ursula von der Leyen traf Kanzler Olaf Scholz in Berlin.", "Ursula von der Leyen|Olaf Scholz"),
        ("Dort sprach Dr. Angela Merkel mit Prof. Hans-Werner Sinn.", "Angela Merkel|Hans-Werner Sinn"),
        ("Am Abend sprach Angela Merkels Nachfolger Olaf Scholz.", "Angela Merkel|Olaf Scholz"),
        ("Pedro Sánchez y Alberto Núñez Feijóo no se hablan.", "Pedro Sánchez|Alberto Núñez Feijóo"),
        ("El Sr. Mariano Rajoy y la Sra. Ana Botella no llegaron.", "Mariano Rajoy|Ana Botella"),
        ("Marine Le Pen se moque d'Emmanuel Macron dans un livre.", "Marine Le Pen|Emmanuel Macron"),
        ("Hier, M. Jacques CHIRAC a reçu Mme Simone Veil.", "Jacques Chirac|Simone Veil"),
        ("Ontem, Lula da Silva e Jair Bolsonaro foram ao debate.", "Lula da Silva|Jair Bolsonaro"),
        ("国家主席习近平会见了奥巴马。", "习近平|奥巴马"),
        ("國家主席習近平會見了馬英九。", "習近平|馬英九"),
    ],
)
def test_a_single_sentence_is_read_in_its_language(text, expected):
    assert [f"{one}|{other}" for one, _, other in triples(text)] == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "Öffnen Sie das Fenster, und werfen Sie einen Blick auf Garten und Terrasse.",
        "Die Züge fahren von Hamburg über Hannover und Kassel nach München.",
        "El tren va de Madrid a Sevilla y Málaga.",
        "Le train relie Paris, Lyon et Marseille.",
        "北京、上海和广州都下雨了。",
    ],
)
def test_nouns_and_places_are_no_people(text):
    assert triples(text) == []


@pytest.mark.parametrize(
    ("elsewhere", "sentence", "expected"),
    [
        ("Am Montag sprach Olaf Scholz.", "Dann dankte Scholz auch Robert Habeck.", "Olaf Scholz"),
        ("Am Montag sprach Robert Habeck.", "Dann kam Habecks Kollege Cem Özdemir.", "Robert Habeck"),
        ("Am Montag sprach Helmut Kohl.", "Dann dankte Frau Kohl auch Robert Habeck.", "Kohl"),
        ("Am Montag sprach Helmut Kohl.", "Dann dankte Herr Kohl auch Robert Habeck.", "Helmut Kohl"),
        ("Am Montag sprach Hans Peters.", "Dann lobte Peters Robert Habeck und Cem Özdemir.", "Cem Özdemir"),
        (
            "El lunes habló Alfredo Pérez Rubalcaba.",
            "Luego Rubalcaba llamó a Ana Pastor.",
            "Alfredo Pérez Rubalcaba",
        ),
        (
            "El lunes habló Pedro Sánchez.\nHoy viene Pedro Sánchez Castejón.",
            "Luego Sánchez llamó a Yolanda Díaz.",
            "Pedro Sánchez",
        ),
        ("Lundi, Jacques Chirac a parlé.", "Puis Mme Chirac a remercié Alain Juppé.", "Chirac"),
        ("Lundi, Jacques Chirac a parlé.", "Puis M. Chirac a remercié Alain Juppé.", "Jacques Chirac"),
        ("美国总统唐纳德•特朗普周一发表讲话。", "随后，特朗普会见了安倍晋三。", "唐纳德·特朗普"),
        ("国家主席习近平周一发表讲话。", "随后，习主席会见了安倍晋三。", "习近平"),
    ],
)
def test_short_forms_follow_each_languages_customs(elsewhere, sentence, expected):
    assert expected in [
        name for one, _, other in triples(f"{elsewhere}\n{sentence}") for name in (one, other)
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Der Kanzler hieß eigentlich Herbert Frahm, genannt Willy Brandt.",
        "美国作家约翰·史密斯（John Smith）认为这并不重要。",
    ],
)
def test_two_names_of_one_person_are_no_pair(text):
    found = DEFAULT.extract(text)
    assert (found.co_mentions, found.dropped) == ([], {NICKNAME: 1})


@pytest.mark.parametrize(
    ("text", "language", "read_as"),
    [
        (GERMAN, "de", "de"),
        ("Home\nAbout us\nContact\nPrivacy policy\n" + GERMAN, "de", "de"),
        (GERMAN.replace(" ", " \x00\ud800\x85", 5), "de", "de"),
        (ITALIAN, "it", None),
        (
            "Вчера Борис Ельцин встретился с Биллом Клинтоном в Москве, а потом они вместе поехали за город.",
            "ru",
            None,
        ),
        ("岸田文雄首相は昨日、バイデン大統領と会談しました。", "ja", None),
        (ITALIAN.partition(". ")[0], "und", "any"),
        ("Ann, Bo", "und", "en"),
        ("El Sr. Rajoy y la Sra. Botella no llegaron. Mariano llamó a Ana.", "any", "es"),
        ("", "und", "en"),
    ],
)
def test_languages_are_told_apart(text, language, read_as):
    found = identify(text.splitlines())
    assert language in (found.language, "any")
    assert found.read_as if read_as == "any" else found.read_as == read_as


def test_another_language_is_read_only_with_a_list_or_the_users_model(monkeypatch):
    class FindsTwo:
        def __init__(self, model):
            pass

        def find(self, sentences):
            names = ("Giorgia Meloni", "Mario Draghi")
            return [[(each.find(n), each.find(n) + len(n)) for n in names if n in each] for each in sentences]

    monkeypatch.setattr(extraction, "TransformerFinder", FindsTwo)
    monkeypatch.setattr(extraction, "require_extra", lambda: None)
    pair = ("Giorgia Meloni", "ha incontrato", "Mario Draghi")
    for options, expected in (
        ({}, []),
        ({"accurate": True}, []),
        ({"names": (pair[0], pair[2])}, [pair]),
        ({"model": "mine"}, [pair]),
    ):
        assert triples(ITALIAN, Extractor(ExtractOptions(**options))) == expected
    # The transformer of --accurate knows only English.
    assert triples(GERMAN, Extractor(ExtractOptions(accurate=True))) == triples(GERMAN) != []


def test_a_models_labels_of_chinese_characters_all_count():
    chances = [(0, 0), (0.9, 0), (0, 0.9), (0, 0), (0.9, 0), (0, 0.9)]
    pieces = [Piece(at, at + 1, *chance) for at, chance in enumerate(chances)]
    assert merge_pieces("是李明和王刚", pieces) == [(1, 3), (4, 6)]


def test_the_command_says_what_it_did_not_read(tmp_path):
    file = tmp_path / "texts.jsonl"
    file.write_text("".join(json.dumps({"text": text}) + "\n" for text in (ITALIAN, GERMAN)))
    result = CliRunner().invoke(persons, [str(file)])
    assert [bool(json.loads(line)["persons"]) for line in result.stdout.splitlines()] == [False, True]
    assert result.stderr == "No names were sought in 1 document in Italian.\n"


@pytest.mark.parametrize("command", [extract, persons])
def test_the_help_of_accurate_recommends_the_default(command):
    assert "default finder is recommended" in " ".join(CliRunner().invoke(command, ["--help"]).output.split())


def test_a_names_chance_depends_on_neither_other_sentences_nor_the_size_of_batches(monkeypatch):
    finder = LatinFinder()
    rows = [[finder._row(f" {word}") for word in each.split()] for each in GERMAN.split(". ")]
    alone = [finder._network._chances([each])[0] for each in rows]
    monkeypatch.setattr(network, "_BATCH_TOKENS", 5)
    for own, together in zip(alone, finder._network._chances(rows), strict=True):
        np.testing.assert_allclose(own, together, atol=1e-4)


PARTS = [
    "Angela Merkels",
    "Dr.",
    "M.",
    "Frau",
    "d'",
    "Éric",
    '"Ed"',
    "-",
    "习近平",
    "先生",
    "·",
    "。",
    "\n",
    "\u0301",
]
TEXTS = st.lists(
    st.sampled_from([*PARTS, "\ud800", "\x1c", " ", " ", " "]) | st.text(max_size=3), max_size=25
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(TEXTS.map("".join))
def test_any_text_gives_ordered_and_trimmed_names_in_every_language(text):
    for language in ("de", "es", "fr", "pt", "zh"):
        [spans] = DEFAULT._reader(language).persons([text])
        edges = [edge for span in spans for edge in span]
        assert edges == sorted(edges)
        assert all(text[start:end] and text[start:end] == text[start:end].strip() for start, end in spans)


def test_the_models_fit_in_15_mb():
    assert sum(file.stat().st_size for file in MODEL_FOLDER.iterdir()) < 15e6


@pytest.mark.slow
@pytest.mark.parametrize("language", measured_figures())
def test_the_figures_that_users_see_are_those_of_the_models(real_data, language):
    found, shown = measure(real_data, language), measured_figures()[language]
    # Another processor rounds differently.
    assert (found.precision, found.recall) == pytest.approx((shown.precision, shown.recall), abs=0.005)
    least_f1, least_precision = TARGETS.get(language, (0, 0))
    assert found.f1 >= least_f1
    assert found.precision >= least_precision


@pytest.mark.parametrize(
    "other", [GERMAN, "昨天下午，国家主席习近平会见了李克强，双方就经济问题深入交换了意见。"]
)
@pytest.mark.parametrize("copies", [1, 3])
def test_each_language_of_a_mixed_page_is_read_by_its_own_finder(other, copies):
    english = "On Monday, Barack Obama met John McCain in Washington, and they talked about the economy."
    extractor, lines = Extractor(ExtractOptions()), [other, *copies * [english]]
    alone = [pair for line in lines for pair in extractor.extract(line).co_mentions]
    assert len(alone) == len(lines)
    assert Counter(extractor.extract("\n".join(lines)).co_mentions) == Counter(alone)
    text = "\r\n".join(lines)
    [spans] = extractor.find_persons([text])
    assert [text[start:end] for start, end in spans] == [name for pair in alone for name in pair.written]


def test_a_paragraph_in_an_unread_language_gives_nobody_and_is_counted():
    found = Extractor(ExtractOptions()).extract("\n".join([GERMAN, GERMAN, ITALIAN]))
    assert {pair.person1 for pair in found.co_mentions} == {"Angela Merkel"}
    assert found.dropped == {FOREIGN_PARAGRAPH: 1}
