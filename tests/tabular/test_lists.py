"""What all kinds of list share. Each kind's own layouts are tested beside its feature."""

import subprocess
import sys

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.names.name_list import read_name_list
from crowdtrace.platforms.accounts import read_accounts_file
from crowdtrace.platforms.registry import CONNECTORS


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        (file := tmp_path / "list.csv").write_bytes(text.encode(encoding))
        return file

    return save


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1252", ["José Peña", "Pat O’Brien"]),
        ("mac-roman", ["François Mitterrand", "Ségolène Royal"]),
        ("cp1250", ["Lech Wałęsa", "Václav Havel", "Miloš Zeman"]),
        ("cp1251", ["Владимир Путин", "Борис"]),
        ("big5", ["蔡英文", "馬英九"]),
        ("cp949", ["문재인", "박근혜"]),
    ],
)
def test_short_lists_as_excel_saves_them(saved, encoding, names):
    assert read_name_list(saved("\n".join(names), encoding)) == names


@pytest.mark.parametrize(
    "text",
    [
        "People\nName,Country\nHelmut Kohl,Germany",
        "```csv\nname\nHelmut Kohl # chancellor\n```",
        "ward,name\nWard # 4,Helmut Kohl\nward,name",
    ],
)
def test_titles_fences_comments_and_repeated_headers_are_no_values(saved, text):
    assert read_name_list(saved(text)) == ["Helmut Kohl"]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_one_bad_byte_in_utf8_is_refused_with_its_line(saved, caplog, start):
    file = saved("José Peña\nFrançois Hollande\n")
    read_name_list(file)
    assert not caplog.text
    file.write_bytes(start + file.read_bytes() + b"\x92Pat O'Brien")
    with pytest.raises(InputError, match=r"line 3: this is not valid UTF-8.*Save the file as UTF-8"):
        read_name_list(file)


def test_a_json_array_is_read_and_other_json_is_refused(saved):
    assert read_name_list(saved('["Kohl, Helmut", "Jos\\u00e9 Peña"]')) == ["Helmut Kohl", "José Peña"]
    assert read_accounts_file(saved("[123, 456]"), CONNECTORS["facebook"]) == [("123", {}), ("456", {})]
    for text in ('[{"name": "Helmut Kohl"}]', '{"name": "Helmut Kohl"}', "['Helmut Kohl', 'Tony Blair']"):
        with pytest.raises(InputError, match="no plain array"):
            read_name_list(saved(text))
    with pytest.raises(InputError, match="not valid UTF-8"):
        read_name_list(saved('["Gerhard Schröder"]', "cp1252"))


def test_colour_codes_are_dropped_and_html_is_refused(saved):
    assert read_name_list(saved("\x1b[01;31m\x1b[KHelmut\x1b[m Kohl")) == ["Helmut Kohl"]
    for text in ("<b>Helmut Kohl</b>", "Gerhard Schr&ouml;der"):
        with pytest.raises(InputError, match="line 1: this is HTML"):
            read_name_list(saved(text))


def test_rich_text_is_refused(saved):
    with pytest.raises(InputError, match="is not text"):
        read_name_list(saved("{\\rtf1\\ansi\n\\f0 Helmut Kohl\\\nTony Blair}"))


def test_lines_above_a_lone_heading_get_a_warning(saved, caplog):
    assert read_name_list(saved("Fannie Mae\nPeople\nFreddie Mac")) == ["Freddie Mac"]
    assert "line 1: 'Fannie Mae' is taken for a heading" in caplog.text


def test_where_any_word_is_an_account(saved):
    def read(text):
        return [cell for cell, _ in read_accounts_file(saved(text), CONNECTORS["facebook"])]

    assert read("Our panel\nname,page\nThe BBC,bbc") == ["bbc"]
    assert read("bbc\npage\ncnn") == ["bbc", "page", "cnn"]
    with pytest.raises(InputError, match="holds nothing"):
        read("name,page,followers\n")
    with pytest.raises(InputError, match="has several columns"):
        read("bbc,news\ncnn,tv")


def test_stray_quotes_cannot_swallow_rows(saved):
    with pytest.raises(InputError, match=r"line 2: .*quotation marks"):
        read_name_list(saved('name,note\nKohl,"open\nBlair,\nChirac,"another\n'))


def test_the_reader_loads_no_dataframe_library():
    code = "import sys, crowdtrace.tabular.lists; print({'pyarrow', 'polars', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
