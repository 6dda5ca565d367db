"""Trying each kind of call that the watch's verdicts need, for `doctor`."""

from collections.abc import AsyncIterator
from typing import Literal

from crowdtrace.net.errors import FetchError
from crowdtrace.platforms.lookup import NoControlError, Witness


async def try_calls(
    witness: Witness, account_id: str
) -> AsyncIterator[tuple[Literal["ok", "note", "problem"], str]]:
    for probe in witness.probes(account_id):
        try:
            await probe.call()
        except NoControlError as error:
            yield "note", f"{probe.name} was not tried, as {error}."
        except FetchError as error:
            consequence = probe.instead or "Verdicts that need it stay open, or are only presumed"
            yield "note" if probe.instead else "problem", f"{probe.name} failed: {error}. {consequence}."
        else:
            yield "ok", f"{probe.name} answers."
