"""Keeping erased people out of caches. A batch is cleaned when it is published, but a cache never is."""

from collections.abc import Iterable

from crowdtrace.core.home import Home
from crowdtrace.privacy.erasing.names import ANY
from crowdtrace.privacy.erasing.recognise import Recogniser
from crowdtrace.store.erasure_register import Register

_FOR_WORKERS = "_erased.json"


def tell_workers(home: Home) -> None:
    """Workers have no register of their own, and fill caches too."""
    if home.deployment.has_workers and (register := Register(home)):
        home.deployment.staging.write(_FOR_WORKERS, register.to_json())


class ErasedPeople:
    """Those who are erased by now. False if nobody is."""

    def __init__(self, home: Home) -> None:
        self._register = Register(home)
        if home.deployment.is_worker and (handed := home.deployment.staging.read(_FOR_WORKERS)):
            self._register.load_json(handed)
        self._recogniser = Recogniser(self._register)

    def __bool__(self) -> bool:
        return bool(self._register)

    @property
    def hashes(self) -> str:
        """It changes when someone is erased."""
        return " ".join(sorted(name for e in self._register.erasures for name in e.ids | e.handles))

    def among(self, names: Iterable[str]) -> bool:
        """Of ids, handles and persons' names, on any platform."""
        platforms = {erasure.platform for erasure in self._register.erasures}
        return any(self._register.find(platform, name) for name in set(names) for platform in platforms)

    def in_text(self, text: str) -> bool:
        self._recogniser.read_text(text)
        return bool(self._recogniser.names) and self._recogniser.names.in_text(text, ANY)

    def in_record(self, record: str) -> bool:
        """In a raw record, an id or a handle also counts as a bare word."""
        self._recogniser.read_text(record)
        return self._recogniser.names.in_record(record)
