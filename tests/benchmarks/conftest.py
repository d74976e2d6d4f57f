import logging

import pytest


@pytest.fixture(autouse=True)
def _print_only_the_figures():
    """They would drown in a hundred thousand lines of the stand-ins' output."""
    logging.disable(logging.INFO)
    yield
    logging.disable(logging.NOTSET)
