"""A simulated web of many hosts on loopback. Run it to serve them and print their ports."""

import asyncio
import json
import random
import sys
from contextlib import suppress

_WORDS = [f"{stem}{end}" for stem in ("news", "town", "vote", "rain", "road", "bank") for end in range(400)]


class Web:
    """Each page has about 35 kB, a menu of 25 links, 15 more within its site and 5 to other sites."""

    def __init__(self, pages_per_host: int, new_links: int) -> None:
        self.ports: list[int] = []
        self._pages_per_host, self._new_links = pages_per_host, new_links
        draw = random.Random(0)
        self._paragraphs = [
            '<div class="block"><p>{} <em>{}</em> {}</p></div>'.format(
                *(" ".join(draw.choices(_WORDS, k=words)) for words in (20, 3, 15))
            )
            for _ in range(2000)
        ]

    def page(self, port: int, path: str) -> bytes:
        draw, count = random.Random(f"{self.ports.index(port)}{path}"), self._pages_per_host
        targets = [
            f"/story/{number}" for number in (*range(min(25, count)), *draw.choices(range(count), k=15))
        ]
        targets += [
            f"http://127.0.0.1:{p}/story/{draw.randrange(count)}" for p in draw.choices(self.ports, k=5)
        ]
        targets += [f"/archive/{draw.getrandbits(64):x}/a-story-of-the-town" for _ in range(self._new_links)]
        links = "".join(f'<li><a href="{target}">{draw.choice(_WORDS)}</a></li>' for target in targets)
        text = "".join(draw.choices(self._paragraphs, k=90))
        return f"<!doctype html><meta charset=utf-8><title>{path}</title><ul>{links}</ul>{text}".encode()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        port = writer.get_extra_info("sockname")[1]
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                body = (
                    b"User-agent: *\nDisallow: /admin\n" if path == "/robots.txt" else self.page(port, path)
                )
                head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(body)}"
                writer.write(f"{head}\r\n\r\n".encode() + body)
        writer.close()


async def serve(hosts: int, pages_per_host: int, new_links: int) -> None:
    web = Web(pages_per_host, new_links)
    servers = [await asyncio.start_server(web.answer, "127.0.0.1", 0) for _ in range(hosts)]
    web.ports = [server.sockets[0].getsockname()[1] for server in servers]
    print(json.dumps(web.ports), flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*map(int, sys.argv[1:])))
