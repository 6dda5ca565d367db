"""The labels that come with the AppView's views of posts, and so cost no request.

A request names the labelers that it wants, and the reply those that were applied (atproto.com/specs/label).
"""

import logging
from contextlib import suppress
from typing import Any

from crowdtrace.core.settings import Source
from crowdtrace.core.time import to_instant
from crowdtrace.net.client import Reply, RequestOptions
from crowdtrace.platforms.bluesky.labels import PUBLIC_LABELER
from crowdtrace.platforms.json_api import MALFORMED, as_id
from crowdtrace.platforms.records import Label, LabelRead

log = logging.getLogger(__name__)

# The public AppView's cache keeps a reply for less than this. An older copy shows no label to be gone.
_STALE_SECONDS = 60


class Labelers:
    """Those of one source."""

    def __init__(self, source: Source) -> None:
        self._source, self._moderator = source.name, source.labeler or PUBLIC_LABELER
        extra = [did for did in dict.fromkeys(source.extra_labelers) if did != self._moderator]
        self._not_missed_yet = set(extra)
        # The header replaces the server's own choice. With `redact`, a takedown removes the post from the
        # reply, so only the moderation service has it: another labeler's must not look like a deletion.
        wanted = ", ".join([f"{self._moderator};redact", *extra])
        self.options = RequestOptions(headers={"atproto-accept-labelers": wanted} if extra else {})

    def read(self, reply: Reply) -> LabelRead:
        # A server that names no labeler is taken to apply only its own.
        named = reply.headers.get("atproto-content-labelers", self._moderator).split(",")
        applied = {part.partition(";")[0].strip() for part in named} - {""}
        for did in sorted(self._not_missed_yet - applied):
            log.warning(
                "%s: the server does not say that it applied the labeler %s, so its labels may be missing. "
                "Check the DID in `extra_labelers`.",
                self._source,
                did,
            )
        self._not_missed_yet &= applied
        try:
            age = int(reply.headers.get("age", "0"))
        except ValueError:
            return LabelRead()
        return LabelRead(sorted(applied), age) if 0 <= age <= _STALE_SECONDS else LabelRead()


def labels_of(listed: Any, author_id: str, read: LabelRead) -> list[Label]:
    """Those of a view, without the author's own. A view with no whole list leaves `read` no labelers."""
    if not isinstance(listed, list):
        read.labelers = []
        read.malformed += listed is not None
        return []
    labels = []
    for label in listed:
        try:
            labeler, value = as_id(label["src"]), as_id(label["val"])
        except MALFORMED:
            read.labelers = []
            read.malformed += 1
            continue
        applied_at = None
        with suppress(ValueError):
            applied_at = to_instant(label.get("cts"))
        if labeler != author_id and not label.get("neg"):
            labels.append(Label(labeler, value, applied_at))
    return labels
