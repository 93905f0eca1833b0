import asyncio
import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
import torch
from own_work import double, tiny_experiment, train_to_the_last
from peft import PeftModel
from servers import TokenServerStandIn, completion, serving
from tiny_models import complete_all, plain_logprobs
from transformers import AutoModelForCausalLM

import parl
from parl.config.agents import ModelSettings
from parl.config.context import find_run, plan_run
from parl.evaluation.held_out import evaluate
from parl.inference.engine import LocalEngine
from parl.models.loading import Loader
from parl.serving.export import export
from parl.serving.finding import find_swarm
from parl.swarm.seeds import derive_seed
from parl.train.stages import train

QUICK_GEO = ["train.updates=1", "train.tasks=4", "train.validation_tasks=1", "eval.tasks=3"]
QUICK_GEO += ["model.device=cpu", "budget.critical_steps=30"]


def contexts(top):
    return [[t.context_ids, t.sampled_ids] for a in (top, *top.subagents) for t in a.turns]


@pytest.fixture(scope="module")
def geo(tmp_path_factory):
    """An export, and the episodes of its run, which is gone."""
    folder = tmp_path_factory.mktemp("geo")
    train(plan_run("train", "geo", QUICK_GEO, folder / "run", resume=False))
    run_context = find_run(str(folder / "run"))
    export(run_context, folder / "export")
    episodes = evaluate(run_context, only="trained").episodes["trained"]
    shutil.rmtree(folder / "run")
    return folder / "export", episodes


@pytest.fixture(scope="module")
def own(tmp_path_factory, tiny_folder):
    """With LoRA, native tool calls and the user's own tool."""
    folder = tmp_path_factory.mktemp("own")
    experiment = tiny_experiment(folder / "run", tiny_folder, {"model.lora_rank": 2})
    train_to_the_last(experiment)
    export(find_run(str(folder / "run"), overrides=experiment._changes), folder / "export")
    return folder / "export", experiment


def test_an_export_has_its_runs_tokens_and_scores(geo, family):
    folder, episodes = geo
    tasks = family.held_out_tasks("test", Random(derive_seed("test", 0)), 3)

    async def ask_all():
        async with parl.Swarm.load(folder, settings={"model.device": "cpu"}) as swarm:
            return await asyncio.gather(*(swarm.ask(task.question) for task in tasks))

    answers = asyncio.run(ask_all())
    assert [contexts(a.transcript) for a in answers] == [contexts(e.orchestrator) for e in episodes]
    scores = [family.score(task, a.answer) for task, a in zip(tasks, answers, strict=True)]
    assert fmean(scores) == fmean(episode.score for episode in episodes) > 0.8


def test_the_weights_are_merged_and_the_prompts_survive_a_new_docstring(own, tiny_folder):
    folder, experiment = own
    base = AutoModelForCausalLM.from_pretrained(tiny_folder)
    ids = torch.arange(9)[None]
    before = base(ids).logits
    adapted = PeftModel.from_pretrained(base, folder.parent / "run/checkpoints/best")(ids).logits
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(folder)(ids).logits, adapted)
    assert not torch.allclose(before, adapted, atol=1e-3)

    def double(part: str, verbose: bool = False) -> int:
        """Other words."""

    swarm = parl.Swarm.load(folder, tools=[double], settings={"model.device": "cpu"})
    for _ in range(2):  # on two event loops
        served = asyncio.run(swarm.ask("Double A1"))
        assert contexts(served.transcript) == contexts(experiment.run("Double A1").transcript)


@pytest.mark.parametrize("api", ["vllm", pytest.param("sglang", marks=pytest.mark.slow)])
def test_behind_an_endpoint_the_tokens_are_the_same_without_torch(own, api):
    folder, experiment = own
    stand_in = TokenServerStandIn(folder)
    stand_in.models["mine"] = stand_in.models[None]
    program = """
import asyncio, json, sys
from transformers import AutoTokenizer
had_torch = "torch" in sys.modules  # older releases of transformers import it themselves
import parl
def double(part: str): pass
folder, url, api = sys.argv[1:]
names = {"model": "mine", "subagent_model": "other"}
swarm = parl.Swarm.load(folder, tools=[double], endpoint=url, api=api, **names)
(turn,) = asyncio.run(swarm.ask("Double A1")).transcript.turns
imported = "torch" in sys.modules and not had_torch
print(json.dumps([[[turn.context_ids, turn.sampled_ids]], imported]))
"""
    with serving(stand_in) as server:
        command = [sys.executable, "-c", program, folder, server.url, api]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [contexts(experiment.run("Double A1").transcript), False]


def test_tools_must_be_named_and_must_fit(own):
    with pytest.raises(parl.ParlError, match="not given: double"):
        parl.Swarm.load(own[0])
    with pytest.raises(parl.ParlError, match=r"parameters \(part\), and now has \(\)"):
        parl.Swarm.load(own[0], tools=[partial(double, part="A1")])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"tools.shared": ["trap.py:f"]}}, "only you may set"),
        ({"settings": {"task_family": "trap:f"}}, "only you may set"),
        ({"settings": {"subagent.endpoint": "http://127.0.0.1:1"}}, "only you may set"),
        ({"built_in": "x.__class__"}, "built_in"),
        ({"format": 5}, "upgrade parl"),
    ],
)
def test_an_export_can_name_no_code_and_no_address(geo, tmp_path, change, message):
    manifest = json.loads((geo[0] / "swarm.json").read_text())
    (tmp_path / "swarm.json").write_text(json.dumps(manifest | change))
    with pytest.raises(parl.ParlError, match=message):
        parl.Swarm.load(tmp_path)


def test_code_beside_the_weights_is_not_run(geo, tmp_path):
    folder = Path(shutil.copytree(geo[0], tmp_path / "export"))
    (folder / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("config.json", "tokenizer_config.json"):
        auto_map = {"AutoConfig": "trap.C", "AutoModelForCausalLM": "trap.M"}
        auto_map["AutoTokenizer"] = ["trap.T", "trap.T"]
        values = json.loads((folder / name).read_text())
        (folder / name).write_text(json.dumps(values | {"auto_map": auto_map}))
    parl.Swarm.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("key", ["attn_implementation", "quantization_config"])
def test_a_config_that_could_fetch_kernels_is_refused(geo, tmp_path, key):
    config = Path(shutil.copytree(geo[0], tmp_path / "export")) / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {key: "nobody/nothing"}))
    with pytest.raises(parl.ParlError, match=r"can fetch code|not as `parl export` wrote it"):
        parl.Swarm.load(config.parent)


def test_the_cap_holds_for_tokens_at_a_token_server(own):
    settings = {"model.input_price": 1e6, "spending.cap": 1.0}
    with serving(TokenServerStandIn(own[0])) as server:
        places = {"endpoint": server.url, "subagent_model": "other", "api": "sglang"}
        swarm = parl.Swarm.load(own[0], tools=[double], settings=settings, **places)
        asyncio.run(swarm.ask("Double A1"))
        with pytest.raises(parl.ParlError, match="spending cap"):
            asyncio.run(swarm.ask("Double A2"))
    assert len(server.seen) == 1


def test_an_export_keeps_its_runs_cap(own, tmp_path):
    prices = {"tool.double.price": 1.0, "tool.double.rate": 9, "spending.cap": 2.0}
    export(find_run(str(own[0].parent / "run"), None, own[1]._changes | prices), tmp_path / "paid")
    calls = []

    def double(part: str) -> int:
        calls.append(part)
        return 2

    def always_calls(route, body):
        return completion(None, ("double", {"part": "A1"}))

    with serving(always_calls) as server:
        swarm = parl.Swarm.load(tmp_path / "paid", tools=[double], endpoint=server.url, api="chat")
        with pytest.raises(parl.ParlError, match="cap of 2 is reached"):
            asyncio.run(swarm.ask("Double A1"))
    assert len(calls) == 2
    run_context = find_swarm(str(tmp_path / "paid"), None, {})
    assert (run_context.settings.spending.cap, run_context.settings.tool["double"].rate) == (2, 9)


def test_no_limit_on_a_provider_is_lost_in_an_export(own, tmp_path):
    server = {"subagent.endpoint": "http://127.0.0.1:1"}
    body = {"subagent.extra_body": '{"store": false}'}
    changes = server | body | {"subagent.model": "m", "endpoints.concurrency": 2}
    export(find_run(str(own[0].parent / "run"), None, own[1]._changes | changes), tmp_path / "out")
    with pytest.raises(parl.ParlError, match=r"holds no subagent\.extra_body"):
        find_swarm(str(tmp_path / "out"), None, server)
    assert (
        find_swarm(str(tmp_path / "out"), None, server | body).settings.endpoints.concurrency == 2
    )


def test_a_cap_for_the_judge_alone_does_not_stop_an_export_from_loading(own, tmp_path):
    prices = {"judge.input_price": 1.0, "spending.cap": 2.0}
    export(find_run(str(own[0].parent / "run"), None, own[1]._changes | prices), tmp_path / "free")
    assert find_swarm(str(tmp_path / "free"), None, {}).settings.spending.cap == 0


@pytest.mark.parametrize("place", ["", "subagent", "workers/scout"])
def test_where_models_compute_in_bfloat16_an_export_is_not_rounded(own, tmp_path, place):
    folder = shutil.copytree(own[0], tmp_path / place, dirs_exist_ok=True)
    (folder / "swarm.json").rename(tmp_path / "swarm.json")
    loader = Loader(ModelSettings(device="cpu", dtype="bfloat16"))
    model = loader.frozen(str(folder))
    (served,) = complete_all(LocalEngine(model), [[5, 6, 7]], stop_ids=frozenset())
    checkpoint = str(own[0].parent / "run/checkpoints/best")
    evaluated = Loader(ModelSettings(device="cpu", dtype="float32")).frozen(checkpoint)
    expected = plain_logprobs(evaluated, [5, 6, 7], served.token_ids)
    assert served.logprobs == pytest.approx(expected, abs=1e-4)
    assert loader.frozen(checkpoint).compute_dtype == torch.bfloat16


def test_a_server_can_be_given_the_adapter_unmerged(own, tiny_folder):
    base, ids = AutoModelForCausalLM.from_pretrained(tiny_folder), torch.arange(9)[None]
    adapted = PeftModel.from_pretrained(base, own[0] / "adapter")(ids).logits
    torch.testing.assert_close(AutoModelForCausalLM.from_pretrained(own[0])(ids).logits, adapted)


def test_whole_weights_that_were_evaluated_in_bfloat16_are_exported_so(tmp_path, tiny_folder):
    settings = {"model.dtype": "bfloat16", "train.updates": 0}
    experiment = tiny_experiment(tmp_path / "run", tiny_folder, settings)
    experiment.train()
    export(find_run(str(tmp_path / "run"), overrides=experiment._changes), tmp_path / "export")
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "export").dtype == torch.bfloat16


def test_export_overwrites_nothing(parl, own):
    code, _, err = parl("export", str(own[0].parent / "run"), "--out", str(own[0]))
    assert (code, "is not empty" in err) == (1, True)
