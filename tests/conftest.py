import os

import pytest
from hypothesis import settings

# Everything that the tests use is in the package or made by them.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def starter():
    from parl.train.loading import load_frozen
    from parl.train.settings import ModelSettings

    return load_frozen("starter", ModelSettings(device="cpu"))


@pytest.fixture(scope="session")
def family():
    from parl.tasks.geo import geo

    return geo()
