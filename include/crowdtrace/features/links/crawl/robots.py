"""What a robots.txt allows, by RFC 9309."""

import re
from dataclasses import dataclass

from protego import Protego

AGENT = "Crowdtrace"
# The RFC asks that at least 500 KiB be read.
_MOST_BYTES = 2**20
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_AGENT_LINE = re.compile(r"(?im)^[ \t]*user[ -]?agent[ \t]*[: \t][ \t]*(\*?[a-z_-]*).*")


@dataclass(frozen=True)
class Robots:
    rules: Protego

    @classmethod
    def parse(cls, content: bytes, agent: str = AGENT) -> "Robots":
        # A mark that is cut short would hide the first line as well as a whole one.
        text = content[:_MOST_BYTES].lstrip(_BYTE_ORDER_MARK).decode("utf-8", "replace")

        def renamed(line: re.Match[str]) -> str:
            """Protego would take `Crowd` for us but not `Crowdtrace/1.0`, and copy each rule to each name."""
            name = line[1].lower()
            ours = name.lstrip("*") == agent.lower() != ""
            return f"User-agent: {AGENT if ours else '*' if name == '*' else 'other'}"

        return cls(Protego.parse(_AGENT_LINE.sub(renamed, "\n".join(text.splitlines()))))

    def allows(self, url: str) -> bool:
        return self.rules.can_fetch(url, AGENT)

    @property
    def delay_seconds(self) -> float:
        rate = self.rules.request_rate(AGENT)
        return max(
            self.rules.crawl_delay(AGENT) or 0, min(rate.seconds, 10**9) / rate.requests if rate else 0
        )
