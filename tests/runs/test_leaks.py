"""Keys stay out of a run, and what quotes the user's data is for its owner alone."""

import asyncio
import stat

import pytest
from own_work import tiny_experiment

import parl
from parl.config.context import plan_run
from parl.episode import Call
from parl.swarm.secrets import without_secrets
from parl.swarm.tools import ToolContext, ToolError

KEY = "k3y-of-the-shop-0042"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"401: {KEY} is wrong", "401: *** is wrong"),
        ("for url 'http://shop/a?q=1&api_key=abcdefgh'", "for url 'http://shop/a?q=1&api_key=***'"),
        ("http://shop/a?key=abcdefgh&q=1", "http://shop/a?key=***&q=1"),
        ("cannot open postgresql://ann:pw@db/x", "cannot open postgresql://ann:***@db/x"),
        ("{'Authorization': 'Bearer abc.def.ghi'}", "{'Authorization': 'Bearer ***'}"),
        ("KeyError: no row with key=Marseille; bad token somewhere at http://shop:80/a@b", None),
        ("false is the value of a short variable", None),
    ],
)
def test_keys_are_hidden_and_nothing_else(monkeypatch, text, expected):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.setenv("USE_TOKEN", "false")
    assert without_secrets(text) == (expected or text)


def test_a_tools_error_reaches_the_model_without_its_key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)

    def price() -> int:
        raise PermissionError(f"{KEY} has expired")

    with pytest.raises(ToolError) as raised:
        asyncio.run(parl.Tool(price).answer(Call("price", {}), ToolContext({}, 5)))
    assert str(raised.value) == "PermissionError: *** has expired"


def test_an_engines_error_reaches_the_trace_without_its_key(monkeypatch, tmp_path):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "engine.py").write_text(
        "import os\ndef complete(**_): raise ValueError(os.environ['SHOP_API_KEY'] + ' is old')"
    )
    settings = {"model.endpoint": "python:engine.py:complete", "model.name": "any"}
    with pytest.raises(parl.ParlError, match=r"ValueError: \*\*\* is old"):
        parl.Experiment("run", settings=settings).run("Hello")
    (trace,) = tmp_path.rglob("*.jsonl")
    assert "*** is old" in trace.read_text()
    assert KEY not in trace.read_text()


@pytest.mark.parametrize("words", ["--api-key abcdefgh", "postgresql://ann:abcdefgh@db/x"])
def test_a_command_that_holds_a_key_is_not_saved(tmp_path, words):
    with pytest.raises(parl.ParlError, match=r"tools\.subagent: .* may hold no key") as raised:
        plan_run("train", "geo", {"tools.subagent": [f"mcp:shop {words}"]}, tmp_path, False)
    assert "abcdefgh" not in str(raised.value)
    named = f"mcp:sh -c 'shop {words.replace('abcdefgh', '$SHOP_API_KEY')}'"
    run = plan_run("train", "geo", {"tools.subagent": [named]}, tmp_path, False)
    assert run.settings.tools.subagent == [named]
    with pytest.raises(parl.ParlError, match=r"program: .* may hold no key") as raised:
        parl.Experiment(tmp_path / "run", program=["shop", *words.split()]).train()
    assert "abcdefgh" not in str(raised.value)
    assert not (tmp_path / "run").exists()


def test_traces_the_report_and_the_cache_are_private(tmp_path, tiny_folder):
    tiny_experiment(tmp_path, tiny_folder, {"train.updates": 1}).train()
    plan_run("train", None, [], tmp_path, resume=True).accounts.cache.put("abcd", {"result": "x"})
    private = [*tmp_path.glob("traces/*"), tmp_path / "report.html", tmp_path / "cache"]
    assert [stat.S_IMODE(path.stat().st_mode) & 0o077 for path in private] == [0] * 5
