"""The drill: the compose file's services as real processes, and faults thrown at them."""

import pytest

pytest.register_assert_rewrite("tests.fleet.packages", "tests.fleet.runs", "tests.storage_contract")
