"""The records of a JSON file, one at a time: its lines, the items of an array, or those inside envelopes."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

from crowdtrace.core.errors import InputError
from crowdtrace.core.text import without_half_characters
from crowdtrace.tabular.table import UNDECODABLE, Reading
from crowdtrace.tabular.unpack import LONGEST_LINE_CHARACTERS, Text, open_text, readable

NOT_AN_OBJECT = "not a JSON object"
DEEPEST_NESTING = 100
AROUND_A_RECORD = " \t\n,\ufeff"

# A longer value is read piece by piece, so what follows its list of records is not known while they are read.
_WHOLE_CHARACTERS = 16_000_000
_PIECE_CHARACTERS = 1_000_000
# An API's first pages may be empty, and then look like no envelope.
_ENVELOPE_WITHIN = 20
# A post may have a list of comments or videos, but none of these.
_LISTS_OF_RECORDS = {"posts", "feed", "messages", "statuses", "tweets", "results", "records"}
_GAP = re.compile(r"[\s,\ufeff]*")

Json = dict[str, Any]
FieldPath = tuple[str, ...]


@dataclass
class Record:
    # Its line in JSON Lines, and else its place among the records.
    number: int
    raw: str
    value: Json = field(default_factory=dict)
    # The object whose list it is in.
    envelope: Json = field(default_factory=dict)
    problem: str | None = None


class JsonFile:
    """Each iteration reads the file from its start."""

    def __init__(self, reading: Reading, plain: Path, opens_envelopes: bool = False) -> None:
        self._reading, self._plain = reading, plain
        # Where an envelope has its records.
        self.list_path: FieldPath | None = None
        # The envelope's other lists that look like records.
        self.other_lists: list[str] = []
        self._opens_envelopes = opens_envelopes
        with open_text(reading.file, plain, reading.encoding) as text:
            self._by_line = _has_a_value_per_line(text.characters(LONGEST_LINE_CHARACTERS + 1))
        if opens_envelopes:
            for record in islice(self._values(), _ENVELOPE_WITHIN):
                if self.list_path is None:
                    self._find_list(record.value)
        self._opens_envelopes = False

    @property
    def is_json_lines(self) -> bool:
        return self._by_line and self.list_path is None

    @property
    def unit(self) -> str:
        return "line" if self.is_json_lines else "record"

    def __iter__(self) -> Iterator[Record]:
        if self.is_json_lines:
            yield from self._values()
            return
        records = (record for value in self._values() for record in self._unwrap(value))
        for number, record in enumerate(records, 1):
            record.number = number
            yield record

    def _values(self) -> Iterator[Record]:
        file = self._reading.file
        with open_text(file, self._plain, self._reading.encoding) as text:
            try:
                if self._by_line:
                    lines = (line.strip(AROUND_A_RECORD) for line in iter(text.line, ""))
                    yield from (_parse(line, text.lines_read) for line in lines if line)
                else:
                    yield from self._document(_Scanner(file, text))
            except RecursionError:
                raise too_deep(f"{file}, line {max(text.lines_read, 1)}") from None

    def _document(self, scanner: "_Scanner") -> Iterator[Record]:
        while start := scanner.peek():
            if start == "[":
                yield from (_parse(raw) for raw in scanner.items())
            elif (raw := scanner.value()) is not None:
                yield _parse(raw)
            else:
                yield from self._long_envelope(scanner)

    def _long_envelope(self, scanner: "_Scanner") -> Iterator[Record]:
        envelope: Json = {}
        found, size = False, 0
        for key in scanner.members():
            if (raw := scanner.value()) is not None and (size := size + len(raw)) < 4 * _WHOLE_CHARACTERS:
                envelope[key] = _parse(f'{{"value": {raw}}}').value.get("value")
                continue
            if raw is not None or scanner.peek() != "[":
                scanner.refuse_length()
            for place, item in enumerate(scanner.items()):
                record = _parse(item)
                if not place and self._opens_envelopes and self.list_path is None:
                    self._find_list({**envelope, key: [record.value]})
                if self.list_path != (key,):
                    scanner.refuse_length()
                record.envelope, found = envelope, True
                yield record
        if not found:
            yield Record(0, json.dumps(envelope, ensure_ascii=False), envelope)

    def _unwrap(self, outer: Record) -> Iterator[Record]:
        items = value_at(outer.value, self.list_path) if self.list_path and not outer.envelope else None
        if not isinstance(items, list):
            yield outer
            return
        for item in items:
            record = _checked(json.dumps(item, ensure_ascii=False), item)
            record.envelope = outer.value
            yield record

    def _find_list(self, outer: Json) -> None:
        """An envelope has a list whose items have more of the known columns than the envelope itself."""
        knows = self._reading.knows
        lists = {
            path: _count_known(items[0], knows)
            for path, items in leaves(outer)
            if isinstance(items, list) and items and isinstance(items[0], dict)
            if path[:-1] in ((), ("data",))
        }
        own = sum(knows(".".join(path)) for path, _ in leaves(outer) if path not in lists)
        fitting = [
            path
            for path, known in lists.items()
            if known > own and (own < 2 or path[-1] in _LISTS_OF_RECORDS)
        ]
        if fitting:
            self.list_path = max(fitting, key=lambda path: (path[-1] in _LISTS_OF_RECORDS, lists[path]))
            self.other_lists = [".".join(path) for path in fitting if path != self.list_path]


def leaves(value: Json, parent: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Each value that is no object, with its path."""
    for key, item in value.items():
        if isinstance(item, dict):
            yield from leaves(item, (*parent, key))
        else:
            yield (*parent, key), item


def value_at(value: Any, path: FieldPath) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def too_deep(place: str) -> InputError:
    return InputError(
        f"{place}: the record is nested more than {DEEPEST_NESTING} deep. Remove it, or flatten it."
    )


def _count_known(value: Json, knows: Callable[[str], bool]) -> int:
    return sum(knows(".".join(path)) for path, _ in leaves(value))


def _has_a_value_per_line(head: str) -> bool:
    """A damaged first line must not make the lines after it pass for the rest of one long value."""
    if len(head) > LONGEST_LINE_CHARACTERS and "\n" not in head:
        return False
    first, second, *_ = [*head.lstrip(AROUND_A_RECORD).split("\n", 2), ""]
    if re.match(r"\[\s*([{\]]|$)", first):
        return False
    if not first.startswith("{") or not second.strip() or _is_object(first):
        return True
    return second.startswith("{") and _is_object(second) and not first.rstrip().endswith("[")


def _is_object(line: str) -> bool:
    with suppress(ValueError, RecursionError):
        return isinstance(json.loads(line.strip(AROUND_A_RECORD)), dict)
    return False


def _parse(raw: str, number: int = 0) -> Record:
    raw = without_half_characters(raw)
    try:
        value = json.loads(raw)
    except ValueError:
        value = None
    return _checked(raw, value, number)


def _checked(raw: str, value: object, number: int = 0) -> Record:
    """A record with bad bytes keeps its value, since in an envelope only some of the items have them."""
    shown = raw if raw.isascii() else readable(raw)
    if not isinstance(value, dict):
        return Record(number, shown, problem=NOT_AN_OBJECT if shown == raw else UNDECODABLE)
    return Record(number, shown, value, problem=None if shown == raw else UNDECODABLE)


class _Scanner:
    """Finds where each value of a long document ends. `json` does the parsing."""

    def __init__(self, file: Path, text: Text) -> None:
        self._file, self._text = file, text
        self._buffer, self._at, self._lines_before = "", 0, 0
        self._decode = json.JSONDecoder(parse_int=str).raw_decode

    def peek(self) -> str:
        """The first character of the next value, or none at the end."""
        while True:
            gap = _GAP.match(self._buffer, self._at)
            self._at = gap.end() if gap else self._at
            if self._at < len(self._buffer) or not self._fill():
                return self._buffer[self._at : self._at + 1]

    def value(self) -> str | None:
        """The text of the next value. None, and nothing is passed over, if the value is too long."""
        self.peek()
        while True:
            try:
                end = self._decode(self._buffer, self._at)[1]
                # A number may go on in the next piece.
                if end + 2 < len(self._buffer) or not self._fill():
                    end = self._decode(self._buffer, self._at)[1] if end + 2 >= len(self._buffer) else end
                    raw, self._at = self._buffer[self._at : end], end
                    return raw
            except json.JSONDecodeError as error:
                may_go_on = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - 20
                if may_go_on and len(self._buffer) - self._at > _WHOLE_CHARACTERS:
                    return None
                if not (may_go_on and self._fill()):
                    self._refuse_damage(error.pos)

    def items(self) -> Iterator[str]:
        self._take("[")
        while self.peek() != "]":
            yield self.value() or self.refuse_length()
        self._take("]")

    def members(self) -> Iterator[str]:
        """Each key of an object. The caller reads its value."""
        if self.peek() != "{":
            self.refuse_length()
        self._take("{")
        while (start := self.peek()) != "}":
            if start != '"':
                self._refuse_damage(self._at)
            key = json.loads(self.value() or self.refuse_length())
            self._take(":")
            yield key
        self._take("}")

    def refuse_length(self) -> NoReturn:
        raise InputError(
            f"{self._place(self._at)}: this value is longer than the limit of {_WHOLE_CHARACTERS:,} "
            "characters, and is no list of records. Save the file with one record per line."
        )

    def _take(self, mark: str) -> None:
        if self.peek() != mark:
            self._refuse_damage(self._at)
        self._at += 1

    def _fill(self) -> bool:
        # Doubling keeps the retries on one long value linear.
        rest = len(self._buffer) - self._at
        if more := self._text.characters(max(_PIECE_CHARACTERS, rest)):
            self._lines_before += self._buffer.count("\n", 0, self._at)
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)

    def _refuse_damage(self, at: int) -> NoReturn:
        raise InputError(
            f"{self._place(at)}: the JSON is damaged or cut short. Correct it, or export it again."
        )

    def _place(self, at: int) -> str:
        line = self._lines_before + self._buffer.count("\n", 0, at) + 1
        return f"{self._file}, line {line}"
