"""What crowdtrace.yaml may say about alerts."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, model_validator

from crowdtrace.core.setting_types import SourceName, Strict, listed, lowered, named_apart
from crowdtrace.core.settings import Cause


class Alert(Strict):
    name: SourceName = Field(description="How messages and commands refer to this alert.")
    # The patterns refuse a pasted URL, and their message does not repeat it.
    url_env: str | None = Field(
        None, pattern=r"^[A-Za-z_]\w*$", description="The environment variable that holds the URL."
    )
    connection: str | None = Field(
        None, pattern=r"^[\w.-]+$", description="Or the id of the Airflow Connection that holds it."
    )
    causes: Annotated[list[Annotated[Cause, BeforeValidator(lowered)]], BeforeValidator(listed)] = Field(
        [], description="Only these of `author`, `moderator` and `unknown`."
    )
    keywords: Annotated[list[Annotated[str, Field(pattern=r"\S")]], BeforeValidator(listed)] = Field(
        [], description="Only posts whose text holds one of these, in any case, even within a word."
    )
    sources: Annotated[list[str], BeforeValidator(listed)] = Field(
        [], description="Only the sources with these names."
    )
    include_author_text: bool = Field(
        False, description="Also quote text that its author deleted, or may have."
    )
    regressions: bool = Field(
        True, description="Also tell of metrics that regress. No filter applies to them."
    )
    failures: bool = Field(
        True,
        description="Also tell of DAG runs that fail, once per DAG and UTC day. No filter applies to them.",
    )
    timeout_seconds: float = Field(20, gt=0, le=120, description="How long one delivery may take.")

    @property
    def place(self) -> str:
        """Where the URL is kept."""
        return f"the variable {self.url_env}" if self.url_env else f"the Airflow Connection {self.connection}"

    @model_validator(mode="before")
    @classmethod
    def _check_destination(cls, values: Any) -> Any:
        if isinstance(values, dict) and bool(values.get("url_env")) == bool(values.get("connection")):
            raise ValueError(
                "give either `url_env`, the name of an environment variable that holds the URL, or "
                "`connection`, the id of an Airflow Connection. The URL is a secret, so it cannot go here"
            )
        return values


class AlertSettings(Strict):
    alerts: Annotated[list[Alert], named_apart("alerts")] = Field(
        [], description="Where to send word of new deletions. See [Alerts](alerts.md)."
    )


SETTINGS = (AlertSettings,)
