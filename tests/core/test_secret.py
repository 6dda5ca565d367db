import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from crowdtrace.core.errors import InputError
from crowdtrace.core.home import Home
from crowdtrace.core.secret import KEY_FILE, fingerprint, key_for


def test_the_secret_is_made_once_for_its_owner_alone(tmp_path):
    home = Home(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(lambda _: key_for(home, "share"), range(8)))
    assert keys == {key_for(home, "share", in_use="exports were made with it")}
    assert stat.S_IMODE((tmp_path / KEY_FILE).stat().st_mode) == 0o600


def test_each_home_and_purpose_has_its_own_key(tmp_path):
    keys = [key_for(Home(tmp_path / name), purpose) for name in "ab" for purpose in ("share", "erase")]
    assert len(set(keys)) == len({fingerprint(key) for key in keys}) == 4


def test_a_lost_secret_that_is_in_use_is_not_replaced(tmp_path):
    with pytest.raises(InputError, match="is missing, and 3 people were erased with it"):
        key_for(Home(tmp_path), "erase", in_use="3 people were erased with it")
    assert not (tmp_path / KEY_FILE).exists()


def test_a_secret_survives_an_editor_but_not_damage(tmp_path):
    home, file = Home(tmp_path), tmp_path / KEY_FILE
    key = key_for(home, "share")
    file.write_bytes(file.read_bytes().strip() + b"\r\n")
    assert key_for(home, "share") == key
    file.write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        key_for(home, "share")
