import json
import re
import runpy
from pathlib import Path

import pytest
import torch
from own_work import metrics_of
from safetensors.torch import load_file

from parl import ParlError
from parl.router import Annotator, rewards
from parl.router.doubt import calibration_error
from parl.router.evaluation import Exam
from parl.router.families import find_families
from parl.router.labels import Labels, f1_scores
from parl.router.learners import Decisions, Routing
from parl.router.network import Prediction
from parl.router.recall import Recall
from parl.router.settings import RouterSettings
from parl.router.tables import read_tables
from parl.runs.settings import flatten, read_overrides

SMALL = {
    "input": {"encoder": "", "size": 48},
    "model": {"heads": 2, "head_size": 16},
    "specialists": {"count": 4, "epochs": 1},
    "gates": {"epochs": 3, "learning_rate": 0.02},
    "train": {"epochs": 4, "batch_size": 32, "learning_rate": 0.01, "checkpoint_every": 2},
}
CHOICES = torch.tensor([[[1, 0, 0, 0], [1, 1, 1, 0]], [[0, 0, 0, 0], [1, 1, 0, 0]]]).bool()


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    runpy.run_path(str(Path(__file__).parents[2] / "examples/geonames_tables.py"))["main"](folder)
    lines = (folder / "train.jsonl").read_text().splitlines()
    (folder / "train.jsonl").write_text("\n".join(lines[:120]))
    return folder


def train(tables, out, settings=SMALL, **more):
    return Annotator.train(tables / "train.jsonl", tables / "val.jsonl", out, settings, **more)


@pytest.fixture(scope="module")
def run(tables, tmp_path_factory):
    """Beside it lie the weights from before the gates' stage."""
    out = tmp_path_factory.mktemp("router") / "run"

    def observe(stage, done, total, metrics):
        if (stage, done) == ("specialists", total):
            weights = (out / "checkpoints/last/model.safetensors").read_bytes()
            (out.parent / "before.safetensors").write_bytes(weights)

    train(tables, out, observe=observe)
    return out


def weights_of(run):
    return load_file(run / "checkpoints/last/model.safetensors")


def test_it_learns_both_tasks_and_routes_better_than_chance(run, tables):
    summary = Annotator.load(run).evaluate(tables / "test.jsonl")
    assert summary["macro_f1"] > 0.75
    assert summary["macro_f1"] > summary["policies"]["random"]["macro_f1"]
    assert 0.5 < summary["active_specialists"] < 2.5
    assert summary["policies"]["all"]["active_specialists"] == summary["specialists"] == 4
    assert list(summary["usage_by_domain"]) == ["cities", "countries"]


def test_it_is_unsure_of_a_column_unlike_any_that_it_learned_and_sure_of_most_others(run, tables):
    annotator = Annotator.load(run)
    cities, zones = ["Oslo", "Lima", "Graz"], ["Europe/Oslo", "America/Lima", "Europe/Vienna"]
    _, zone, odd = annotator.annotate([cities, zones, ["#&@!", "{}[]~", "%%^^"]])
    assert (zone.unsure, odd.unsure) == (False, True)
    marks = annotator.evaluate(tables / "test.jsonl")["calibration"]
    assert marks["unsure"] < 0.3
    assert marks["accuracy_when_sure"] > marks["accuracy_when_unsure"]


def test_the_calibration_error_worked_by_hand():
    confidence, is_right = torch.tensor([1.0, 0.9, 0.25, 0.25]), torch.tensor([1, 0, 1, 0]).bool()
    assert calibration_error(confidence, is_right) == pytest.approx((0.9 + 0.5) / 4)


def test_parl_changes_the_gates_and_the_fusion_but_no_specialist(run):
    before, after = load_file(run.parent / "before.safetensors"), weights_of(run)
    changed = {name for name in before if not before[name].equal(after[name])}
    assert "swarm.specialists.0.model.time_mix.key.weight" in before
    assert not [name for name in changed if ".model." in name or name.startswith("alone")]
    for part in ("router.gate", "alignment", "fusion", "primary"):
        assert any(part in name for name in changed)


def test_the_schedule_has_three_phases(run):
    lines = [line for line in metrics_of(run) if line["stage"] == "gates"]
    assert [line["lambda_parallel"] for line in lines] == pytest.approx([0.3, 0.1, 0.05], abs=0.02)


def test_a_specialists_state_raises_its_own_labels(run):
    annotator = Annotator.load(run)
    network = annotator._network
    tokens = annotator._columns(read_tables([{"columns": [["Europe/Oslo"]], "types": ["x"]}], 5))
    label = network.labels.all.index(("type", "time zone"))
    owner = torch.tensor([[label in family for family in network.layout.families]])
    with torch.no_grad():
        helped, alone = (network(tokens.tokens(), on).logprobs for on in (owner, owner & False))
    assert helped[0, label] > alone[0, label] + 0.05


def test_a_resumed_run_is_the_same_run(tables, tmp_path, monkeypatch):
    monkeypatch.setattr("parl.router.training._LEAST_UPDATES", 2)  # it need not learn well
    for name in ("train.jsonl", "val.jsonl"):
        lines = (tables / name).read_text().splitlines()
        (tmp_path / name).write_text("\n".join(lines[:12]))
    few, whole, broken = tmp_path, tmp_path / "whole", tmp_path / "broken"
    train(few, whole)
    for stop in [("primary", 3), ("specialists", 2), ("gates", 2)]:

        def observe(stage, done, total, metrics, stop=stop):
            if (stage, done) == stop:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            train(few, broken, resume=True, observe=observe)
    with pytest.raises(ParlError, match="other training or validation tables"):
        Annotator.train(few / "val.jsonl", few / "val.jsonl", broken, resume=True)
    with pytest.raises(ParlError, match="started with seed = 0"):
        train(few, broken, {"seed": 1}, resume=True)
    train(few, broken, {}, resume=True)
    torch.testing.assert_close(weights_of(broken), weights_of(whole), atol=0, rtol=0)
    assert [line["step"] for line in metrics_of(broken)] == list(range(1, 12))


def test_the_commands(parl, run, tables):
    Path("t.csv").write_text("[red]city\x1b,empty,zone\nOslo,,Europe/Oslo\nLima,,America/Lima\n")
    code, out, _ = parl("router", "annotate", str(run), "t.csv", "--header", "--json")
    first, empty, zone = json.loads(out)
    assert (code, first["relation"], empty["type"], empty["specialists"]) == (0, None, None, [])
    assert (zone["name"], zone["type"], zone["relation"]) == ("zone", "time zone", "keeps time by")
    assert 0.2 < zone["confidence"] <= 1
    assert zone["specialists"]
    out = parl("router", "annotate", str(run), "t.csv", "--header")[1]
    assert "[red]city" in out
    assert "\x1b" not in out
    assert "primary alone" in parl("router", "eval", str(run), "--data", f"{tables}/val.jsonl")[1]
    assert "made by `parl router train`" in parl("eval", str(run))[2]


def test_it_trains_on_files_with_an_encoder(parl, tmp_path):
    from tiny_models import tokenizer
    from transformers import BertConfig, BertModel

    words = tokenizer()
    words.pad_token = words.eos_token
    shape = {"hidden_size": 24, "num_hidden_layers": 3, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), intermediate_size=8, **shape)).save_pretrained("e")
    words.save_pretrained("e")
    Path("a.csv").write_text("name,year\nAnn,1999\nBo,2004\n")
    Path("own.jsonl").write_text('{"file": "a.csv", "labels": ["person", "year"]}')
    sets = ["input.encoder=e", "input.bytes=false", "input.size=16", "model.head_size=4"]
    sets += ["train.epochs=2", "gates.epochs=1", "specialists.epochs=1", "train.batch_size=4"]
    files = "--train", "own.jsonl", "--val", "own.jsonl", "--out", "run"
    assert parl("router", "train", *files, *(f"--set={each}" for each in sets))[0] == 0
    annotations = Annotator.load("run").annotate([[1999, 2004], ["Ann", "Bo"]])
    assert [(a.type, a.relation) for a in annotations] == [("year", None), ("person", None)]


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"columns": [["a"]], "labels": ["x", "y"]}, "record 1: 2 labels for 1 columns"),
        ({"columns": ["a"], "labels": ["x"]}, "a list of cells for each column"),
        ({"columns": [["a"]], "labels": "x"}, "labels must be a list"),
        ({"columns": [["a"]], "labels": ["x"], "types": ["x"]}, "not both"),
        ({"columns": [["a"]]}, "no labelled column"),
        ({"labels": ["x"]}, "there is no columns"),
        ({"columns": [["a"]], "labels": ["x"]}, "2 to 1,000 labels, not 1"),
    ],
)
def test_bad_tables_are_refused_before_anything_is_written(tmp_path, record, message):
    with pytest.raises(ParlError, match=message):
        Annotator.train([record], [record], tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_plain_labels_that_leave_out_the_first_column_are_relations():
    def task(labels):
        return list(read_tables([{"columns": [["a"], ["b"]], "labels": labels}], 5)[0].labels)

    assert (task([None, "x"]), task(["x", None])) == (["relation"], ["type"])


def test_a_model_that_is_too_sure_is_given_a_temperature():
    # It is right three times in four at odds of 9 to 1, which a temperature of 2 makes 3 to 1.
    tables = read_tables([{"columns": [["a"]] * 4, "types": ["x", "x", "x", "y"]}], 5)
    exam = Exam(tables, torch.zeros(4), Labels.found_in(tables))
    assert exam.best_temperature(Prediction(torch.tensor([[0.9, 0.1]] * 4).log(), None)) == 2


def test_f1_worked_by_hand():
    # a: 2·1/(2 + 1); b: 2·1/(2 + 2); c is predicted once and never true.
    macro, micro = f1_scores([("a", "a"), ("a", "b"), ("b", "b"), ("b", "c")])
    assert (macro, micro) == pytest.approx(((2 / 3 + 1 / 2 + 0) / 3, 0.5))


def test_the_reward_terms_worked_by_hand():
    # The specialists' usage is 3/4, 1/2, 1/4 and 0, with a mean of 3/8.
    useful = torch.tensor([[1.0, 1, 1, 1], [1, 0, 1, 1]])
    assert rewards.r_parallel(CHOICES, useful, 2).flatten().tolist() == [0.25, 0.75, 0, 0.25]
    finish = rewards.r_finish(CHOICES, torch.tensor([[1, 1], [1, 0]]), 2)
    assert finish.flatten().tolist() == [0.75, 0.25, 0, 0]
    path = rewards.critical_path(CHOICES, torch.tensor([0.5, 2, 1, 9]))
    assert path.flatten().tolist() == [1.5, 3, 1, 3]
    chances = torch.tensor([0.2, 0.8, 0.6, 0.4])
    assert rewards.r_perf(chances.log(), torch.tensor([0.0, 1, 1, 0])) == pytest.approx(0.7)


def test_selective_routing_outranks_always_on_always_off_and_blind_routing():
    selective = torch.eye(8).bool() | torch.eye(8).bool().roll(1, dims=1)
    others = [selective | True, selective & False, selective[[0] * 8]]
    for lambdas in [(0.3, 0.1), (0.1, 0.3), (0.05, 0.05)]:
        best, *rest = (
            lambdas[0] * rewards.r_parallel(active, selective.float(), 3.2).mean()
            + lambdas[1] * rewards.r_finish(active, torch.ones(8), 3.2).mean()
            for active in [selective, *others]
        )
        assert best > max(rest)


@pytest.mark.parametrize(("progress", "share_clipped"), [(0.0, 0), (0.99, 0.5)])
def test_gates_get_gradient_weighted_by_token_within_a_narrowing_clip(run, progress, share_clipped):
    network = Annotator.load(run)._network
    learner, gate = Routing(network, RouterSettings()), network.swarm.router.gate
    gradients = []
    learner._descend = lambda loss, _: gradients.append(torch.autograd.grad(loss, gate.bias)[0])
    torch.nn.init.zeros_(gate.bias)
    # Two tokens, of weights 3 and 1, woke everyone. Each ratio is now 1.15.
    sampled = torch.full((2, 1, 4), 0.5 / 1.15).log()
    decisions = Decisions(torch.zeros(2, 1, 32), torch.tensor([[3.0], [1]]), sampled < 0, sampled)
    assert learner._improve_gates(decisions, torch.tensor([[1.0], [-1]]), progress) == share_clipped
    pull = (0 if share_clipped else 0.75) - 0.25
    drift = 0.01 * 2 * torch.tensor(1.15).log().item()
    assert gradients[0].tolist() == pytest.approx([0.5 * (drift - 1.15 * pull)] * 4, abs=1e-6)


def test_leaving_a_column_out_equals_fitting_without_it():
    torch.manual_seed(0)
    tokens, targets = torch.randn(12, 3, 6), torch.eye(3)[torch.arange(12) % 3]
    whole, without = Recall(12, 6, 3), Recall(11, 6, 3)
    whole.fit(tokens, targets)
    without.fit(tokens[1:], targets[1:])
    torch.testing.assert_close(whole(tokens[:1], True), without(tokens[:1]), atol=1e-4, rtol=0)
    assert whole(tokens).argmax(dim=1).equal(targets.argmax(dim=1))


def test_families_are_even_and_hold_labels_that_look_alike():
    torch.manual_seed(0)
    columns = torch.eye(3)[[0, 1, 2, 0, 1, 2, 0]] + 0.05 * torch.randn(7, 3)
    families = find_families(columns, torch.eye(7), 3)
    assert sorted(map(sorted, families)) == [[0, 3, 6], [1, 4], [2, 5]]


def test_the_manual_lists_every_setting_with_its_default():
    manual = (Path(__file__).parents[2] / "docs/guides/router.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([\w.]+)` \| `([^`]*)` \|", manual, re.MULTILINE)
    listed = read_overrides(RouterSettings, map("=".join, rows))
    assert listed == flatten(RouterSettings().model_dump())
