import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.names import transformer
from crowdtrace.features.people.names.extract import ExtractOptions, Extractor
from crowdtrace.features.people.names.mentions import tidy
from crowdtrace.features.people.names.transformer import Piece, cut_to_fit, merge_pieces

CHANCES = {"B": (0.9, 0.05), "I": (0.05, 0.9), "O": (0.01, 0.01)}


@pytest.fixture(autouse=True)
def only_models_already_downloaded(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def merged(marked, labels):
    """In `marked`, a space or a bar ends a piece."""
    text, pieces, end = marked.replace("|", ""), [], 0
    for piece, label in zip(marked.replace("|", " ").split(), labels, strict=True):
        start = text.index(piece, end)
        end = start + len(piece)
        pieces.append(Piece(start, end, *CHANCES[label]))
    return [text[start:end] for start, end in tidy(text, merge_pieces(text, pieces))]


@pytest.mark.parametrize(
    ("marked", "labels", "expected"),
    [
        ("François Mit|ter|rand spoke", "BIBOO", ["François Mitterrand"]),
        ("Ham|burg", "OB", []),
        ("Tony Blair Gordon Brown", "BIBI", ["Tony Blair", "Gordon Brown"]),
        ("Blair|, Brown", "BOI", ["Blair", "Brown"]),
        ("J|. K|. Row|ling", "BOBOBI", ["J. K. Rowling"]),
        ("Jean|-|Luc O|'|Neill|'|s", "BOBIOBII", ["Jean-Luc O'Neill"]),
        ("Ban Ki|-|moon", "BIOO", ["Ban Ki-moon"]),
        ("Imran Khan|-|led", "BIII", ["Imran Khan"]),
        ("Pope Francis and Stephen King", "BIOBI", ["Francis", "Stephen King"]),
        ("Osama bin Laden", "BOB", ["Osama bin Laden"]),
    ],
)
def test_pieces_become_whole_names(marked, labels, expected):
    assert merged(marked, labels) == expected


@pytest.mark.parametrize("text", ["", "Tony Blair met Gordon Brown and " * 80, "x" * 1300])
def test_long_sentences_are_cut_to_fit_but_not_within_a_name(text):
    parts = [text[start:end] for start, end in cut_to_fit(text)]
    assert "".join(parts) == text
    assert all(len(part) <= 500 for part in parts)
    assert sum(part.count("Tony Blair") for part in parts) == text.count("Tony Blair")


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setattr(transformer, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="--extra accurate"):
        Extractor(ExtractOptions(accurate=True))


@pytest.mark.models
def test_the_model_finds_pairs_and_reads_long_sentences_to_the_end():
    extractor = Extractor(ExtractOptions(accurate=True))
    text = "François Mitterrand arrived.\nOn Friday, Mitterrand thanked Chancellor Helmut Kohl."
    [found] = extractor.extract(text).co_mentions
    assert (found.person1, found.person2) == ("François Mitterrand", "Helmut Kohl")
    long = "it rained and " * 300 + "then Helmut Kohl spoke"
    assert [long[start:end] for start, end in extractor.find_persons([long])[0]] == ["Helmut Kohl"]


@pytest.mark.models
def test_a_folder_without_a_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        Extractor(ExtractOptions(accurate=True, model=str(tmp_path))).extract("Tony Blair met Gordon Brown.")
