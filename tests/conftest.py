import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

# Everything that the tests use is in the package or made by them.
os.environ["HF_HUB_OFFLINE"] = "1"
_CACHE = tempfile.TemporaryDirectory(prefix="parl-cache-")
os.environ["PARL_CACHE"] = _CACHE.name

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("quick")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process and its fixtures, as do those of a cluster or the demo."""
    for item in items:
        shared = (name for name in ("xparl", "demo_run") if name in item.fixturenames)
        group = next(shared, item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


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
def xparl(tmp_path_factory):
    """The command, with a token and records of its own, so that it stops no node of yours."""
    pytest.importorskip("ray")
    os.environ["PARL_HOME"] = str(tmp_path_factory.mktemp("parl-home"))
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        os.environ.pop(name, None)

    def call(*arguments, **variables):
        command = [Path(sys.executable).with_name("xparl"), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)

    return call


@pytest.fixture(scope="session")
def cluster(xparl):
    """The address of two nodes on loopback, with three slots each."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"localhost:{port}"
    try:
        for arguments in (["start", "--port", port], ["connect", "--address", address]):
            done = xparl(*arguments, "--cpu_num", 3)
            assert done.returncode == 0, done.stderr
        yield address
    finally:
        xparl("stop")


@pytest.fixture(scope="module")
def connected(cluster):
    import parl

    parl.connect(cluster)
    yield
    parl.remote.client.disconnect()


@pytest.fixture(scope="session")
def starter():
    from parl.config.agents import ModelSettings
    from parl.models.loading import Loader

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
def planner_folder(tmp_path_factory):
    """A random Llama that writes parl's own call format, and so is held to a grammar."""
    import tiny_models

    folder = tmp_path_factory.mktemp("planner")
    tiny_models.tiny_model("llama").network.save_pretrained(folder)
    tiny_models.tokenizer().save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def family():
    from parl.toys.geo import geo

    return geo()


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-quic"])


@pytest.fixture(scope="session")
def demo_run(tmp_path_factory):
    """A real run, evaluated. Its budget is too tight for wide tables, so that some fail."""
    out = tmp_path_factory.mktemp("demo") / "run"
    quick = ["train.updates=2", "train.tasks=3", "train.validation_tasks=2", "train.policy=swarm"]
    quick += ["eval.tasks=3", "budget.modelled_seconds=12", "model.device=cpu"]
    command = [sys.executable, "-m", "parl", "train", "demo", "--out", str(out)]
    command += [f"--set={setting}" for setting in quick]
    subprocess.run(command, check=True, capture_output=True)
    return out
