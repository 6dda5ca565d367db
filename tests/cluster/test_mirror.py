"""Handing a folder between machines."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crowdtrace.cluster.mirror import StagedMirror
from crowdtrace.core.errors import StoreError
from crowdtrace.core.files import write_atomically
from crowdtrace.core.staging_area import StagingArea

CHANGES = st.tuples(
    st.sampled_from(["append", "replace", "remove"]),
    st.sampled_from(["journal.jsonl", "sealed.json", "rows/posts.parquet"]),
    st.binary(max_size=9),
)


def machines(folder):
    staging = StagingArea.at(str(folder / "staging"))
    for name in "abc":
        (folder / name / "rows").mkdir(parents=True)
        yield folder / name, StagedMirror(staging, "batch", folder / name)


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("[!.]*") if f.is_file()}


def held():
    pass


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(CHANGES, min_size=1, max_size=3)), max_size=6))
def test_each_machine_finds_the_folder_as_the_last_one_left_it(tmp_path_factory, turns):
    all_three, expected = list(machines(tmp_path_factory.mktemp("mirror"))), {}
    for machine, changes in turns:
        folder, mirror = all_three[machine]
        mirror.pull()
        assert contents(folder) == expected
        for change, name, content in changes:
            if change == "remove":
                (folder / name).unlink(missing_ok=True)
            elif change == "append":
                with (folder / name).open("ab") as file:
                    file.write(content)
            else:
                with write_atomically(folder / name) as draft:
                    draft.write_bytes(content)
        mirror.push(held)
        expected = contents(folder)


def test_a_machine_that_has_lost_its_lock_changes_nothing(tmp_path):
    def lost():
        raise StoreError("Cut off")

    (first, mirror), (second, other), _ = machines(tmp_path)
    (first / "journal.jsonl").write_bytes(b"one")
    mirror.push(held)
    (first / "journal.jsonl").write_bytes(b"one two")
    with pytest.raises(StoreError):
        mirror.push(lost)
    other.pull()
    assert contents(second) == {"journal.jsonl": b"one"}


def test_a_damaged_copy_is_refused(tmp_path):
    (first, mirror), (second, other), _ = machines(tmp_path)
    (first / "journal.jsonl").write_bytes(b"one")
    mirror.push(held)
    [piece] = (tmp_path / "staging/batch/pieces").iterdir()
    piece.write_bytes(b"o")
    with pytest.raises(StoreError, match="not whole"):
        other.pull()
    assert contents(second) == {}
