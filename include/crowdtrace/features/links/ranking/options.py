"""What a user may say about a ranking, and the measures that it has."""

from pydantic import BaseModel, ConfigDict, Field

MEASURES = {
    "urank": "Urank",
    "pagerank": "PageRank",
    "in_degree": "In-degree",
    "degree": "Degree",
    "betweenness": "Betweenness",
    "closeness": "Closeness",
    "eigenvector": "Eigenvector",
}
# The measures that a large graph has estimates of.
SAMPLED = ("betweenness", "closeness")


class RankOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    damping: float = Field(0.8, gt=0, le=0.99)
    pagerank_damping: float = Field(0.85, gt=0, le=0.99)
    # Rounding alone changes the scores by about 1e-16.
    tolerance: float = Field(1e-10, ge=1e-14, le=1)
    # Of Urank, whatever the change.
    iterations: int | None = Field(None, ge=1, le=10_000)
    weighted: bool = False
    sample: int | None = Field(None, ge=2)
    group_by: str | None = None
