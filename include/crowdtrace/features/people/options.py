"""What a user may ask of an extraction. What is not given comes from the collection's settings."""

from typing import Annotated

from pydantic import Field

from crowdtrace.core.options import Lines, Options, Shown
from crowdtrace.core.setting_types import SourceName, UrlFilter
from crowdtrace.core.settings import Period
from crowdtrace.core.time import Instant
from crowdtrace.features.people.settings import ACCURATE_HELP, MODEL_HELP

_FLAG_ONLY = Shown(in_form=False)


class ArchiveOptions(Period, Options):
    paths: Annotated[Lines, Shown("PATH_OR_URL...")] = Field(
        [],
        title="Files, folders or URLs",
        description="A relative path starts at the Crowdtrace home. With an index, URL patterns such as "
        "example.org/news/*. By default, the collections in crowdtrace.yaml.",
    )
    name: SourceName | None = Field(
        None, title="Collection", description="Where the results go. By default, named after the first path."
    )
    since: Instant | None = Field(None, title="Since", description="Only captures from this UTC date on.")
    until: Instant | None = Field(None, title="Until", description="Only captures before this UTC date.")
    url_filter: Annotated[UrlFilter | None, Shown(metavar="REGEX")] = Field(
        None, title="URL filter", description="Only pages in whose URL this regular expression is found."
    )
    cdx: Annotated[str | None, Shown(metavar="INDEX")] = Field(
        None,
        title="Index",
        description="Take the paths for URL patterns, and ask this index: wayback, commoncrawl, a crawl such "
        "as CC-MAIN-2024-10, or a CDX server's address.",
    )
    cdx_files: Annotated[str | None, Shown(metavar="URL", in_form=False)] = Field(
        None, description="Where the WARC files that the index names are served."
    )
    requests_per_second: Annotated[float | None, _FLAG_ONLY] = Field(
        None, description="The pace at each host."
    )
    names_file: Annotated[str | None, Shown("--names", "FILE")] = Field(
        None, title="List of names", description="The path of your own list, with one name to a line."
    )
    names_only: Annotated[bool, _FLAG_ONLY] = Field(False, description="Find only the listed names.")
    accurate: bool = Field(False, title="Accurate", description=ACCURATE_HELP)
    model: Annotated[str | None, Shown(metavar="NAME_OR_FOLDER", in_form=False)] = Field(
        None, description=MODEL_HELP
    )
    max_pattern_words: Annotated[int, _FLAG_ONLY] = Field(3, description="The most words between two names.")
    whole_sentence: bool = Field(
        False, title="Whole sentences", description="Also pair names that stand further apart in a sentence."
    )
    simulated: Annotated[bool, _FLAG_ONLY] = Field(
        False, description="Label the collection as simulated on every page."
    )
    replace: bool = Field(
        False,
        title="Replace",
        description="Make the collection anew from these archives alone, as other settings require.",
    )
    processes: Annotated[int | None, _FLAG_ONLY] = Field(
        None, ge=1, description="How many read at once. By default, one for each core."
    )
