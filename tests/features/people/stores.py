"""Collections of known co-mentions."""

import hashlib
import json
from datetime import UTC, datetime
from itertools import combinations

import pyarrow as pa

from crowdtrace.core.home import Home
from crowdtrace.features.people.graph.corpus import Corpus
from crowdtrace.features.people.graph.entries import read_entries
from crowdtrace.features.people.graph.query import GraphQuery
from crowdtrace.features.people.graph.weights import build_graph
from crowdtrace.features.people.languages import FINDER
from crowdtrace.store.connection import reading, writing

FILE_HASH = "ab" * 32


def mention(one, other, day, persons=2, pattern="and", sentence=None, **fields):
    sentence = sentence or f"{one} {pattern} {other} on {day}."
    return {
        "person1": one,
        "pattern": pattern,
        "person2": other,
        "weight": 1 / persons,
        "sentence": sentence,
        "sentence_hash": int(hashlib.sha256(sentence.encode()).hexdigest()[:15], 16),
        "url": f"https://news.test/{day}",
        "captured_at": datetime.fromisoformat(str(day)).replace(tzinfo=UTC),
        "record_id": f"<urn:test:{day}>",
        "capture_id": f"capture-{day}",
        **fields,
    }


def sentence_of(names, day, pattern="met"):
    """As extraction stores it: neighbours are close pairs, and any other two a distant one."""
    text, persons = f"{f' {pattern} '.join(names)} on {day}.", list(dict.fromkeys(names))
    rows = []
    for one, other in combinations(range(len(names)), 2):
        between = f" {pattern} ".join(["", *names[one + 1 : other], ""]).strip()
        row = mention(names[one], names[other], day, len(persons), between, text, distant=other > one + 1)
        rows.append({**row, "persons": persons, "written1": names[one], "written2": names[other]})
    return rows


def store(home, mentions, name="news", simulated=False, **settings):
    with writing(home) as con:
        con.execute("DELETE FROM co_mentions WHERE collection = ?", [name])
        con.execute("DELETE FROM collections WHERE name = ?", [name])
        made = [name, simulated, json.dumps({"finder": FINDER, **settings})]
        con.execute("INSERT INTO collections VALUES (?, ?, 'print', ?, now(), uuid())", made)
        con.execute(
            "INSERT INTO archive_files (collection, location, sha256) VALUES (?, 'news.warc', ?)",
            [name, FILE_HASH],
        )
        if mentions:
            con.register("given", pa.Table.from_pylist(mentions))
            con.execute("INSERT INTO co_mentions BY NAME SELECT *, ? AS collection FROM given", [name])
    return home


def entries_of(home, **query):
    with reading(home) as con:
        return read_entries(Corpus(Home(home.path), con, "news"), GraphQuery(**query))


def graph_of(home, **query):
    return build_graph(entries_of(home, **query).rows, GraphQuery(**query))


def edge_weights(weights):
    return {(source, target): w for source, target, w in weights.edges["source", "target", "weight"].rows()}
