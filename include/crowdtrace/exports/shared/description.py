"""An export's description, fit to go with it. What is not named here is left out."""

import re
from datetime import date
from typing import Any

from crowdtrace.privacy.sharing.pseudonyms import Pseudonyms

_PARTS = ("what", "simulated", "exported_at", "code_version", "not_observable")
# The code's own fixed words.
_WORDS = """platform stage state outcome study check_name description unit batch_id last_failed_batch
    code_versions failed_checks""".split()  # noqa: SIM905
_NAMES = ("source", "account_id", "given_as", "graph", "collection", "subject")
_OF_A_PAGE = ("table", "policy", "state", "show", "cause", "certainty", "window", "stage", "counting")
_QUOTED = re.compile(r"""(?s)'(?:[^']|'')*'|\$(\w*)\$.*?\$\1\$|--[^\n]*|/\*.*?\*/|\b\d{5,}\b""")


def shared_description(description: dict[str, Any], key: Pseudonyms) -> dict[str, Any]:
    def shared(rows: list[dict[str, Any]], *also: str) -> list[dict[str, Any]]:
        return [
            {
                name: key.name(value) if name in _NAMES and value else value
                for name, value in row.items()
                if name in (*_WORDS, *_NAMES, *also) or _is_figure(value)
            }
            for row in rows
        ]

    asked, quality = description["parameters"], description["quality"]
    parameters = {name: value for name, value in asked.items() if name in _OF_A_PAGE or _is_figure(value)}
    if "query" in asked:
        parameters["query"] = _QUOTED.sub("…", asked["query"])
    return {
        **{part: description[part] for part in _PARTS},
        "parameters": parameters,
        "parameters_left_out": sorted(name for name in asked.keys() - parameters.keys() if asked[name]),
        "shared": {"form": "pseudonyms", "key_fingerprint": key.fingerprint},
        "sources": shared(description["sources"]),
        "quality": {
            "checks": shared(quality["checks"]),
            "stopped_batches": shared(quality["stopped_batches"]),
            "left_out": shared(quality["left_out"], "reason"),
            "removed_from_store": shared(quality["removed_from_store"], "reason"),
        },
        "gaps": {kind: shared(rows) for kind, rows in description["gaps"].items()},
    }


def _is_figure(value: object) -> bool:
    if isinstance(value, str):
        return bool(re.fullmatch(r"\d{4}-\d\d-\d\d(T[\d:.+Z-]+)?", value))
    return value is None or isinstance(value, int | float | date)
