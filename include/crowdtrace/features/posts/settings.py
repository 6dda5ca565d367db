"""What crowdtrace.yaml may say about the Trending page."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from crowdtrace.core.setting_types import Strict, listed


class TrendingSettings(Strict):
    trending_min_followers: int = Field(
        1000, ge=0, description="Trending leaves out smaller accounts. An unknown count passes."
    )
    muted_words: Annotated[list[str], BeforeValidator(listed)] = Field(
        [], description="Trending leaves out posts that hold any of these."
    )


SETTINGS = (TrendingSettings,)
