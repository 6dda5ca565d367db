"""Reading a collection's aliases and stop list."""

import csv
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.query import tidy
from crowdtrace.features.people.names.name_list import read_name_list
from crowdtrace.features.people.settings import PeopleSettings
from crowdtrace.tabular.text_file import read_text

_ARROW = re.compile(r"\s*(?:=>|-+>|→|=)\s*")
_SEPARATORS = "\t;,|，"
_ALIAS_HEADER = re.compile(
    r"alias(es|names?)?|variants?|from|old(name)?|aka|alsoknownas|othernames?|synonyms?"
)
_NAME_HEADER = re.compile(r"(canonical|preferred|full|main|new|standard|person)(name)?|name|to|label")
_REMARK = re.compile(r"\s*(#(?![,;|\t])|sep=.$)")
_INVISIBLE = re.compile("[\ufeff\u200b\u200e\u200f\u2060\xad\x1a]")
_HEADER_WITHIN_LINES = 10
_HOW = "Write `alias = name` on each line, or use two columns headed `alias` and `name`."

# A line's number, an alias, and the name that it stands for.
Rule = tuple[int, str, str]


@dataclass(frozen=True)
class NameLists:
    # From the `name_key` of each alias, and of each name, to the name at the end of its chain.
    aliases: dict[str, str] = field(default_factory=dict)
    stopped: frozenset[str] = frozenset()
    sha256: dict[str, str] = field(default_factory=dict)

    def person_for(self, name: str) -> str | None:
        """Whom a name stands for. None if it is stopped, or is an alias of someone who is."""
        person = self.aliases.get(name_key(name), name)
        return None if {name_key(name), name_key(person)} & self.stopped else person


def name_key(name: str) -> str:
    """Lists match whatever the case, and whichever apostrophe a word processor chose."""
    return name.lower().replace("’", "'")


def lists_of(home: Home, collection: str) -> NameLists:
    for entry in home.settings_of(PeopleSettings).collections:
        if entry.name.casefold() == collection.casefold():
            given = {"aliases_file": entry.aliases_file, "stop_file": entry.stop_file}
            files = {setting: home.path / Path(path).expanduser() for setting, path in given.items() if path}
            return NameLists(
                read_aliases(files["aliases_file"]) if entry.aliases_file else {},
                read_stop_list(files["stop_file"]) if entry.stop_file else frozenset(),
                {setting: hashlib.sha256(file.read_bytes()).hexdigest() for setting, file in files.items()},
            )
    return NameLists()


def read_stop_list(path: Path) -> frozenset[str]:
    return frozenset(map(name_key, read_name_list(path) if any(_read_lines(path)) else ()))


def read_aliases(path: Path) -> dict[str, str]:
    rules: dict[str, Rule] = {}
    spellings: dict[str, str] = {}
    for rule in _read_rules(path):
        line, alias, name = rule
        spellings.setdefault(name_key(name), name)
        if name_key(alias) == name_key(name):
            continue
        earlier_line, _, earlier = rules.setdefault(name_key(alias), rule)
        if name_key(earlier) != name_key(name):
            raise InputError(
                f"{path}: {alias!r} stands for {earlier!r} on line {earlier_line} and for {name!r} on line "
                f"{line}. An alias can stand for one person only. The alias comes first, and the name second."
            )
    return {key: spellings[_end_of_chain(path, rules, key)] for key in (*rules, *spellings)}


def _end_of_chain(path: Path, rules: dict[str, Rule], key: str) -> str:
    passed: dict[str, Rule] = {}
    while key in rules:
        if key in passed:
            steps = ", ".join(f"{alias} → {name} (line {line})" for line, alias, name in passed.values())
            raise InputError(f"{path}: these aliases go round in a circle: {steps}. Remove one of them.")
        passed[key] = rules[key]
        key = name_key(rules[key][2])
    return key


def _read_lines(path: Path) -> list[str]:
    """Remarks become blank lines, which keeps the numbers of the others."""
    text = read_text(path)
    lines = _INVISIBLE.sub("", text).splitlines()
    return ["" if _REMARK.match(line) or not line.strip() else line for line in lines]


def _read_rules(path: Path) -> Iterator[Rule]:
    lines = _read_lines(path)
    for start, line in enumerate(lines[:_HEADER_WITHIN_LINES], 1):
        separator = max(_SEPARATORS, key=line.count)
        header = _headings(line.split(separator))
        alias_columns = [at for at, cell in enumerate(header) if _ALIAS_HEADER.fullmatch(cell)]
        name_columns = [at for at, cell in enumerate(header) if _NAME_HEADER.fullmatch(cell)]
        if alias_columns and name_columns:
            for number, cells in _rows(path, [""] * start + lines[start:], separator):
                if _headings(cells) != header:
                    cells += [""] * len(header)
                    yield from _rules(
                        path, number, [cells[at] for at in alias_columns], cells[name_columns[0]]
                    )
            return
    lines = [line.partition(" # ")[0] for line in lines]
    if 2 * sum(bool(_ARROW.search(line)) for line in lines) >= sum(map(bool, lines)):
        lines = [_ARROW.sub("\t", line.strip()) for line in lines]
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    for number, cells in _rows(path, lines, separator):
        filled = list(filter(None, cells))
        if len(filled) != 2:
            raise InputError(f"{path}, line {number}: {lines[number - 1][:80]!r} is not two names. {_HOW}")
        yield from _rules(path, number, filled[:1], filled[1])


def _rules(path: Path, line: int, cells: list[str], name: str) -> Iterator[Rule]:
    for alias in filter(None, map(tidy, re.split("[;|]", ";".join(cells)))):
        if not name or re.search("[;|]", name):
            raise InputError(f"{path}, line {line}: give one name for the alias {alias!r}. {_HOW}")
        yield line, alias, name


def _headings(cells: list[str]) -> list[str]:
    return [re.sub(r"[\W\d_]", "", cell.lower()) for cell in cells]


def _rows(path: Path, lines: list[str], separator: str) -> list[tuple[int, list[str]]]:
    reader = csv.reader((f"{line}\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        rows = [(reader.line_num, list(map(tidy, row))) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotation marks.") from error
    return [(line, cells) for line, cells in rows if any(cells)]
