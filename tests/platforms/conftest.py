import pytest

# The contract is in no test file, so its failures would otherwise show no values.
pytest.register_assert_rewrite("tests.platforms.contract")
