"""How a profile of JSON records is declared, and how it turns one record into entries."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from crowdtrace.features.imports.options import ImportOptions
from crowdtrace.tabular.json_records import Json, Record, value_at

# A value for each field. With a `reposter_id`, the fields of a post describe the original.
Entry = dict[str, Any]

_OF_A_REPOST = {
    "reposter_id": "account_id",
    "reposter_handle": "handle",
    "repost_id": "post_id",
    "reposted_at": "created_at",
}


class RecordProfile(ABC):
    name: str
    platform: str
    parts_in_text: bool = False

    @property
    @abstractmethod
    def sources(self) -> Mapping[str, str]:
        """Each field that the entries may have, and where a record has it."""

    @abstractmethod
    def fits(self, record: Record) -> bool: ...

    @abstractmethod
    def entries(self, record: Record) -> Iterator[Entry]:
        """First the record's own entry, then one for each other post that the record embeds."""

    def for_file(self, records: Iterable[Record], options: ImportOptions) -> Self:
        """For a profile that must know something of the whole file."""
        return self

    def why_no_post(self, record: Record) -> str | None:
        """The reason to drop a record that such files normally have."""
        return None


@dataclass(frozen=True)
class Derived:
    """A field that is worked out. `keys` are the record's keys that it uses up."""

    keys: str
    read: Callable[[Json], Any]


@dataclass
class Declared(RecordProfile):
    name: str
    platform: str
    # Paths that such a record has, once it is prepared. One of a|b is enough.
    marks: str
    # For each field, its paths. The first that has a value counts.
    fields: Mapping[str, str | Derived]
    # Takes off the wrappers, and adds what the envelope knows.
    prepare: Callable[[Json, Json], Json] = lambda value, envelope: value
    # The prepared original that a record reposts, and the one that it quotes.
    reposted: Derived | None = None
    quoted: Derived | None = None
    no_post: Callable[[Json], str | None] = lambda value: None
    parts_in_text: bool = False

    @property
    def sources(self) -> Mapping[str, str]:
        sources = {
            field: " or ".join((source if isinstance(source, str) else source.keys).split())
            for field, source in self.fields.items()
        }
        reposts = {field: sources[own] for field, own in _OF_A_REPOST.items()} if self.reposted else {}
        return {**sources, **reposts, "attributes": "the other keys"}

    def fits(self, record: Record) -> bool:
        value = self.prepare(record.value, record.envelope)
        return all(first_of(mark.replace("|", " "))(value) is not None for mark in self.marks.split())

    def why_no_post(self, record: Record) -> str | None:
        return self.no_post(record.value)

    def entries(self, record: Record) -> Iterator[Entry]:
        value = self.prepare(record.value, record.envelope)
        own = self._read(value)
        seen = {"observed_at": own.get("observed_at")}
        if self.reposted and (original := self.reposted.read(value)):
            repost = {field: own[source] for field, source in _OF_A_REPOST.items()}
            yield {**self._read(original), **repost, **seen}
            value = original
        else:
            yield own
        if self.quoted and (quoted := self.quoted.read(value)):
            yield {**self._read(quoted), **seen}

    def _read(self, value: Json) -> Entry:
        entry = {field: read(value) for field, read in self._readers.items()}
        others = {
            key: item
            for key, item in value.items()
            if key not in self._used and item not in (None, "", [], {})
        }
        return {**entry, "attributes": others or None}

    @cached_property
    def _readers(self) -> dict[str, Callable[[Json], Any]]:
        return {
            field: first_of(source) if isinstance(source, str) else source.read
            for field, source in self.fields.items()
        }

    @cached_property
    def _used(self) -> set[str]:
        sources = (*self.fields.values(), self.reposted or "", self.quoted or "")
        return {key for each in sources for key in (each if isinstance(each, str) else each.keys).split()}


def first_of(paths: str) -> Callable[[Json], Any]:
    split = [tuple(path.split(".")) for path in paths.split()]

    def read(value: Json) -> Any:
        for path in split:
            if (found := value_at(value, path)) is not None:
                return found
        return None

    return read


def unescaped(text: str | None) -> str | None:
    """Twitter and Reddit escape only these three. `html.unescape` would also take the &copy in an address."""
    return text and text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def without_zeeschuimer(value: Json) -> Json:
    """The platform's own record, with the time at which Zeeschuimer saw it."""
    if "item_id" not in value or not isinstance(value.get("data"), dict):
        return value
    seen = {key: value.get(key) for key in ("timestamp_collected", "source_platform_url")}
    return {**value["data"], **seen}
