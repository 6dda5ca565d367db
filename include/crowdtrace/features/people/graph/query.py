"""What a person graph is asked for: the controls of section 2.4 of the SocGraph paper, and a few more."""

import unicodedata
from datetime import date
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

Counting = Literal["sentences", "captures"]


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def _listed(given: list[str]) -> list[str]:
    names = (tidy(name) for text in given for name in text.split(";"))
    return list(dict.fromkeys(filter(None, names)))


class GraphQuery(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    # With none, every entry of the collection matches.
    person: Annotated[list[str], AfterValidator(_listed), Field(max_length=100)] = []
    # Also the entries that pair two of the people who are named with them.
    contacts: bool = False
    since: date | None = None
    until: date | None = None
    pattern: str = Field("", max_length=500)
    # Also the distant pairs, if the collection was made with them.
    whole_sentence: bool = False
    counting: Counting = "sentences"
    max_entries: int = Field(10_000, ge=1, le=10**9)
    min_weight: float = Field(0, ge=0, le=1)
    min_edge: float = Field(0, ge=0, le=1)
    days: int = Field(30, ge=1, le=36_500)

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.since and self.until and self.since >= self.until:
            raise ValueError("`since` must be before `until`")
        return self
