"""The parameters of the Links page."""

from typing import Annotated, Literal

from pydantic import AfterValidator, PositiveInt

from crowdtrace.features.links.options import MEASURES
from crowdtrace.web.toolkit.context import Parameters


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise ValueError(f"give one of {', '.join(MEASURES)}")
    return name


class View(Parameters):
    # By default, the graph that was crawled or imported last.
    graph: str | None = None
    # By default, as in the ranking.
    group_by: str | None = None
    q: str | None = None
    sort: Annotated[str, AfterValidator(_measure)] = "urank"
    show: Literal["ranked", "dead_ends", "unranked"] = "ranked"
    problem: str | None = None
    page: PositiveInt = 1
    errors_page: PositiveInt = 1


class NodeView(Parameters):
    graph: str
    node: str
    incoming_page: PositiveInt = 1
    outgoing_page: PositiveInt = 1
    saved_page: PositiveInt = 1


class DownloadView(Parameters):
    graph: str
    nodes: Literal["all", "ranked"] = "all"
