import os
import sys

import pytest
from hypothesis import settings

# Everything that the tests use is in the package or made by them.
os.environ["HF_HUB_OFFLINE"] = "1"

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("quick")


@pytest.fixture
def parl(capsys, monkeypatch, tmp_path):
    from parl.cli import main

    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["parl", *arguments])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def starter():
    from parl.train.loading import Loader
    from parl.train.settings import ModelSettings

    return Loader(ModelSettings(device="cpu")).frozen("starter")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A random Qwen3 whose template has native tool calls."""
    import templates
    import tiny_models

    folder = tmp_path_factory.mktemp("tiny")
    tiny_models.tiny_model("qwen3").network.save_pretrained(folder)
    tiny_models.tokenizer(templates.JSON_STYLE).save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def family():
    from parl.tasks.geo import geo

    return geo()
