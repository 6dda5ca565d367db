"""Which cases run in `make test-slow`, and which only in `make test-faults`."""

import pytest


def cases(all_of_them, quick):
    """Each is a tuple of words, and `quick` names some of them as the tests' ids do."""
    named = {"-".join(map(str, case)): case for case in all_of_them}
    assert set(quick) <= named.keys()
    marks = {name: pytest.mark.slow if name in quick else pytest.mark.faults for name in named}
    return [pytest.param(*case, id=name, marks=marks[name]) for name, case in named.items()]
