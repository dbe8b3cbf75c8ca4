import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real face sets, which cannot be shipped with the project."""
    folder = os.environ.get("JAXFACE_TEST_DATA")
    if not folder:
        pytest.skip("set JAXFACE_TEST_DATA to a folder of real face sets")
    return Path(folder)
