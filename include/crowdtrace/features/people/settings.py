"""What crowdtrace.yaml may say about collections of web archives."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from crowdtrace.core.setting_types import ServerUrl, SourceName, Strict, UrlFilter, listed, named_apart
from crowdtrace.core.settings import Period
from crowdtrace.core.time import Instant

ACCURATE_HELP = (
    "Read English with a transformer. The default finder is recommended: the transformer is far slower, "
    "somewhat better on world news, and worse on other text."
)
MODEL_HELP = "Your own transformer, which then reads every language: a Hugging Face name or a folder."


class Collection(Period):
    name: SourceName = Field(description="How runs, tables and pages refer to this collection.")
    paths: Annotated[list[str], BeforeValidator(listed)] = Field(
        [],
        description="Files and folders, relative to the home, and URLs of files. With `cdx`, URL patterns.",
    )
    cdx: str | None = Field(
        None, description="The index to ask: `wayback`, `commoncrawl`, one crawl's id, or a CDX address."
    )
    cdx_files: ServerUrl | None = Field(
        None, description="Where the WARC files that the index names are served, if it replays no pages."
    )
    since: Instant | None = Field(None, description="Only captures from this date or time on.")
    until: Instant | None = Field(None, description="Only captures before this date or time.")
    url_filter: UrlFilter | None = Field(
        None, description="Only pages in whose URL this regular expression is found."
    )
    accurate: bool = Field(False, description=ACCURATE_HELP)
    model: str | None = Field(None, min_length=1, description=f"{MODEL_HELP} A path starts at the home.")
    max_pattern_words: int = Field(3, ge=0, le=20, description="The most words between two names.")
    whole_sentence: bool = Field(False, description="Also pair names that stand further apart in a sentence.")
    names_file: str | None = Field(None, description="Your own list of names, relative to the home.")
    names_only: bool = Field(False, description="Find only the listed names.")
    aliases_file: str | None = Field(
        None,
        description="Names that mean one person, relative to the home. It applies when graphs are drawn.",
    )
    stop_file: str | None = Field(
        None, description="Names to leave out, relative to the home. It applies when graphs are drawn."
    )
    requests_per_second: float | None = Field(
        None, gt=0, description="The pace at each host, if not the one that the index is known to bear."
    )
    simulated: bool = Field(False, description="Label this collection as simulated on every page.")


class PeopleSettings(Strict):
    collections: Annotated[list[Collection], named_apart("collections")] = Field(
        [], description="The web archives that scheduled runs read. See [Web archives](archives.md)."
    )

    def named(self, name: str) -> Collection | None:
        return next((each for each in self.collections if each.name.casefold() == name.casefold()), None)


SETTINGS = (PeopleSettings,)
