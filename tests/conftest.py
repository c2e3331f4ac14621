import os
from pathlib import Path

import pytest
from browsing import browser, visit  # noqa: F401
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def samples():
    """The folder of real scans, which may not be redistributed."""
    if not os.environ.get("VOTELAB_SAMPLES"):
        pytest.skip("set VOTELAB_SAMPLES to the folder of real scans")
    return Path(os.environ["VOTELAB_SAMPLES"]).resolve()
