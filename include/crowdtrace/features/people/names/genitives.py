"""German adds an s to a name, as in "Merkels Nachfolger". The person is Merkel."""

import re

from crowdtrace.features.people.names.lexicon import NAME, UNKNOWN, load_lexicon
from crowdtrace.features.people.names.name_list import ListedNames
from crowdtrace.features.people.names.resolver import Mention

Read = dict[str, list[Mention]]

_OWNED = re.compile(r" (?:[a-zäöüß]+e[mnrs]? )?[A-ZÄÖÜ]")


def without_genitives(read: Read, elsewhere: Read, listed: ListedNames | None) -> Read:
    """An s goes if the document has the name without it, or if only that form is a known name."""
    mentions = [mention for each in (read, elsewhere) for sentence in each.values() for mention in sentence]
    names = {mention.name for mention in mentions}
    surnames = {name.rpartition(" ")[2] for name in names}
    full = {each.name for each in mentions if " " in each.name and _plain(each, names, set()) == each}
    # Beside "Hans Peters", "Peters" is he, even if there is an "Uwe Peter" too.
    own = {name.rpartition(" ")[2] for name in full}
    if listed:
        own.update(name for name in names if name in listed.find(name).values())
    return {text: [_plain(each, names | surnames, own) for each in found] for text, found in read.items()}


def _plain(mention: Mention, known: set[str], own: set[str]) -> Mention:
    name, word = mention.name, mention.name.rpartition(" ")[2]
    if len(word) < 4 or word[-1] != "s" or word[-2] == "s" or name in own:
        return mention
    lexicon = load_lexicon()
    is_unlisted = lexicon.look_up(word) == UNKNOWN
    if name[:-1] in known and (" " in name or is_unlisted or _owns(mention)):
        return mention._replace(name=name[:-1])
    is_known = word[:-1] in known or lexicon.look_up(word[:-1]).role == NAME
    return mention._replace(name=name[:-1]) if is_unlisted and is_known and _owns(mention) else mention


def _owns(mention: Mention) -> bool:
    return bool(_OWNED.match(mention.sentence, mention.span[1]))
