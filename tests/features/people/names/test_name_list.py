import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.features.people.names.name_list import read_name_list

NAMES = ["François Mitterrand", "Helmut Kohl"]


def read(tmp_path, content, encoding="utf-8"):
    file = tmp_path / "names.csv"
    file.write_bytes(content.encode(encoding))
    return read_name_list(file)


@pytest.mark.parametrize(
    "content",
    [
        "François Mitterrand\nHelmut Kohl",
        "# Leaders\r\n\r\n  François  Mitterrand \r\nHelmut Kohl # chancellor\r\nHelmut Kohl\r\n",
        "Franc\u0327ois\xa0Mitterrand\rHelmut Kohl\r",
        "1. François Mitterrand\n2. Helmut Kohl\n",
        "François Mitterrand, Helmut Kohl\n",
        "Mitterrand, François\nKohl, Helmut\n",
        "1,François Mitterrand,\n2,Helmut Kohl,\n",
        'Name,Country\n"Mitterrand, François",France\n,\nHelmut Kohl,Germany\nTotal,2\n',
        "sep=;\nLeaders of 1984;\n;\nCountry;Full name\nFrance;François Mitterrand\nGermany;Helmut Kohl\n",
        "last_name\tfirst_name\nMitterrand\tFrançois\nKohl\tHelmut\n",
        "Name;Vorname\nMitterrand;François\nKohl;Helmut\n",
    ],
)
def test_layouts(tmp_path, content):
    assert read(tmp_path, content) == NAMES


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_encodings(tmp_path, encoding):
    names = ["习近平", "温家宝", "胡锦涛", "李克强", "周恩来", "邓小平", "江泽民", "毛泽东"]
    assert read(tmp_path, "姓名\n" + "\n".join(names), encoding) == names


def test_a_generation_is_not_a_given_name(tmp_path):
    assert read(tmp_path, "Martin Luther King, Jr.\nRosa Parks\n") == ["Martin Luther King Jr", "Rosa Parks"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no names"),
        ("name\n\n", "holds no names"),
        ("Helmut,Kohl\nTony,Blair\n", "line 1: there are several columns"),
        ("Helmut Kohl\n" + "word " * 50, "line 2: .* is too long"),
        ('name\n"Helmut Kohl\nTony Blair\n', "line 2: .*quotation marks"),
        ("PK\3\4\0\0\0\1\2\0\0", "is not text"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="Cannot read the name list"):
        read_name_list(tmp_path / "absent.txt")
