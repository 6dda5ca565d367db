"""Reading a user's list of names: one a line, or a table with a column of them."""

import csv
import re
import unicodedata
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.tabular.text_file import read_text

_HEADER_WITHIN_ROWS = 10
_LONGEST_NAME_CHARACTERS = 120
_SEPARATORS = "\t;|,，"
_WHOLE = re.compile(r"(full|person|display)?names?|persons?|people|label|nom|nombre|nome|姓名|名字|人名|氏名")
_GIVEN = re.compile(r"(first|given|fore)names?|first|vorname|prénom")
_FAMILY = re.compile(r"(last|family|sur)names?|last|nachname")
_INVERTED = re.compile(r"([^,]+), *([^,]+)")
_SUFFIX = re.compile(r",? +(Jr|Sr)\b\.?$")
_BULLET = re.compile(r"^([-*•]|\d+[.)]) +")
_INVISIBLE = dict.fromkeys(map(ord, "\ufeff\u200b\u200e\u200f\u2060\xad\x1a"))

Row = tuple[int, list[str]]


def read_name_list(path: Path) -> list[str]:
    """The distinct names, in the file's order and with given names first."""
    lines = _read_lines(path)
    named = _under_header(path, lines)
    if named is None:
        named = _without_header(path, lines)
    for line, name in named:
        if "\n" in name:
            raise InputError(
                f"{path}, line {line}: a name runs over the line's end. Check its quotation marks."
            )
        if len(name) > _LONGEST_NAME_CHARACTERS:
            raise InputError(f"{path}, line {line}: '{name[:40]}…' is too long. Put one name on each line.")
    names = [_in_order(name) for _, name in named if _has_letters(name) and name.lower() != "total"]
    if not names:
        raise InputError(f"{path} holds no names. Put one name on each line.")
    return list(dict.fromkeys(names))


def _read_lines(path: Path) -> list[str]:
    text = read_text(path, called="the name list", holding="the names")
    lines = unicodedata.normalize("NFC", text).translate(_INVISIBLE).splitlines()
    return ["" if re.match(r"\s*(#(?![,;|\t])|sep=.$)", line) else line.strip(" ") for line in lines]


def _rows(path: Path, lines: list[str], separator: str) -> list[Row]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    rows, first_line = [], 1
    try:
        for row in reader:
            rows.append((first_line, [cell.strip(" \t") for cell in row]))
            first_line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {first_line}: {error}. Check its quotation marks.") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _under_header(path: Path, lines: list[str]) -> list[tuple[int, str]] | None:
    for start, line in enumerate(lines[:_HEADER_WITHIN_ROWS]):
        separator = max(_SEPARATORS, key=line.count)
        header = [re.sub(r"[\W_]", "", cell.lower()) for cell in line.split(separator)]
        if columns := _name_columns(header):
            rows = _rows(path, [""] * (start + 1) + lines[start + 1 :], separator)
            return [
                (number, " ".join(cells[at] for at in columns if at < len(cells)).strip())
                for number, cells in rows
                if [re.sub(r"[\W_]", "", cell.lower()) for cell in cells] != header
            ]
    return None


def _name_columns(header: list[str]) -> list[int]:
    whole, given, family = (
        [at for at, cell in enumerate(header) if kind.fullmatch(cell)][:1]
        for kind in (_WHOLE, _GIVEN, _FAMILY)
    )
    if given and family:
        return given + family
    # Beside "Surname" or "Vorname", a column called "Name" holds the other half.
    return given + whole + family


def _without_header(path: Path, lines: list[str]) -> list[tuple[int, str]]:
    lines = [_SUFFIX.sub(r" \1", _BULLET.sub("", line.partition(" # ")[0])) for line in lines]
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    rows = [(line, list(filter(_has_letters, cells))) for line, cells in _rows(path, lines, separator)]
    named = []
    for line, cells in rows:
        if separator == "," and len(cells) == 2 and " " not in cells[0] and ", " in lines[line - 1]:
            named.append((line, ", ".join(cells)))
        elif len(cells) < 2 or len(rows) == 1:
            named.extend((line, cell) for cell in cells)
        else:
            raise InputError(
                f"{path}, line {line}: there are several columns. Add a first line that calls one of them "
                "'name', or two of them 'first name' and 'last name'."
            )
    return named


def _has_letters(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _in_order(name: str) -> str:
    name = _SUFFIX.sub(r" \1", " ".join(name.split())).strip(",; ")
    inverted = _INVERTED.fullmatch(name)
    return f"{inverted[2]} {inverted[1].strip()}" if inverted else name
