"""What a robots.txt allows, by RFC 9309."""

from dataclasses import dataclass

from protego import Protego

AGENT = "Crowdtrace"
# The RFC asks that at least 500 KiB be read.
_MOST_BYTES = 2**20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class Robots:
    rules: Protego

    @classmethod
    def parse(cls, content: bytes) -> "Robots":
        # A mark that is cut short would hide the first line as well as a whole one.
        text = content[:_MOST_BYTES].lstrip(_BYTE_ORDER_MARK).decode("utf-8", "replace")
        return cls(Protego.parse(text))

    def allows(self, url: str, agent: str = AGENT) -> bool:
        return self.rules.can_fetch(url, agent)

    @property
    def delay_seconds(self) -> float:
        rate = self.rules.request_rate(AGENT)
        return max(
            self.rules.crawl_delay(AGENT) or 0, min(rate.seconds, 10**9) / rate.requests if rate else 0
        )
