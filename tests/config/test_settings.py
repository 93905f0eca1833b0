import re

import pytest

from parl.config.recipes import load_settings
from parl.config.settings import Settings
from parl.errors import ParlError
from parl.runs.settings import flatten, traits_of
from parl.traits import Trait


def test_overrides_are_typed_and_leave_the_rest_of_a_section():
    overrides = ["seed=3", "train.learning_rate = 1e-3", "reward.form=staged", "model.name=7"]
    settings = load_settings("geo", overrides)
    assert (settings.seed, settings.train.learning_rate) == (3, 0.001)
    assert (settings.reward.form, settings.model.name) == ("staged", "7")
    assert settings.train.updates == load_settings("geo").train.updates


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.learning_rat=1", "'train.learning_rat'; did you mean 'train.learning_rate'?"),
        ("trian.updates=1", "'trian.updates'; did you mean 'train.updates'?"),
        ("group_size=4", "did you mean 'train.group_size'?"),
        ("train.seed=4", "did you mean 'seed'?"),
        ("SEED=4", "did you mean 'seed'?"),
        ("train.top_p=0.8", "unknown setting 'train.top_p'"),
        ("train=3", "unknown setting 'train'"),
        ("train.updates=many", "train.updates = 'many': Input should be a valid integer"),
        ("train.updates=true", "train.updates = True"),
        ("train.group_size=1", "train.group_size = 1"),
        ("train.temperature=0", "train.temperature = 0"),
        ("train.learning_rate=inf", "finite"),
        ("reward.form=stagd", "'report', 'staged' or 'three-phase'"),
        ("starter.heads=5", "starter: width must be a multiple"),
        ("model.name=./missing", "model.name: there is no folder ./missing"),
        ("seed", "--set needs key=value"),
    ],
)
def test_a_wrong_setting_is_named(override, message):
    with pytest.raises(ParlError, match=re.escape(message)):
        load_settings("geo", [override])


def test_all_mistakes_are_named_at_once():
    with pytest.raises(ParlError, match=r"(?s)'sed'.*train.tasks = 0"):
        load_settings("geo", ["sed=1", "train.tasks=0"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    path = tmp_path / "run.toml"
    path.write_text("# café\nseed = 5\n[train]\ntasks = 2\n", encoding, newline=newline)
    assert load_settings(str(path)) == Settings(seed=5, train={"tasks": 2})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"seed = 1\nseed 2\n", "not valid TOML.*line 2"),
        (b"# caf\xe9\n", "not UTF-8"),
        (b"#" * (2 << 20), "over 1 MiB"),
        (b"[trian]\nupdates = 3", "did you mean 'train.updates'"),
    ],
    ids=["syntax", "encoding", "size", "section"],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    (tmp_path / "run.toml").write_bytes(content)
    with pytest.raises(ParlError, match=message):
        load_settings(str(tmp_path / "run.toml"))


def test_a_missing_recipe_or_file_is_explained():
    with pytest.raises(ParlError, match="did you mean 'geo'"):
        load_settings("goe")
    with pytest.raises(ParlError, match=r"cannot read missing\.toml"):
        load_settings("missing.toml")


@pytest.mark.parametrize(
    ("recipe", "changes", "fans_out"),
    [
        (None, {"tasks.train": "mine.jsonl", "model.name": "Qwen/Qwen3-0.6B"}, True),
        ("qwen3-4b", {}, True),
        ("qwen3-8b", {}, True),
        ("geo", {"model.endpoint": "http://127.0.0.1:1/v1", "model.name": "large"}, True),
        ("geo", {}, False),
        (None, {"train.updates": 3}, False),  # the starter again
        ("multihop", {}, False),
    ],
)
def test_a_model_gets_assign_each_unless_it_is_taught_without(recipe, changes, fans_out):
    settings = load_settings(recipe, changes)
    usual = ["create_subagent", "assign_task"]
    assert settings.delegation_tools == usual + ["assign_each"] * fans_out
    assert settings.tools.search == "passages"


@pytest.mark.parametrize(
    ("key", "traits"),
    [
        ("train.learning_rate", ""),
        ("train.updates", "RESUMABLE"),
        ("sampler.endpoint", "HOUSEKEEPING MOVABLE"),  # the first is its section's
        ("tool.web.search.price", "HOUSEKEEPING EXPORTED"),
        ("tool.search.cache", "HOUSEKEEPING"),
        ("subagent.input_price", "RESUMABLE EXPORTED"),
        ("teacher.input_price", "RESUMABLE"),
        ("no.such.key", ""),
    ],
)
def test_a_setting_has_its_own_traits_and_its_sections(key, traits):
    assert {trait.name for trait in traits_of(Settings, key)} == set(traits.split())


def test_an_export_keeps_no_setting_that_names_code_a_file_or_an_address():
    names_something = {Trait.FILE, Trait.FOLDER, Trait.FUNCTION, Trait.MODEL, Trait.MOVABLE}
    every = [traits_of(Settings, key) for key in flatten(Settings().model_dump())]
    exported = [traits for traits in every if Trait.EXPORTED in traits]
    assert exported
    assert not any(traits & names_something for traits in exported)


def test_the_starter_keeps_the_tools_that_it_has_learned_on_a_family_of_the_users():
    own = {"task_family": "mine:family"}
    assert load_settings("geo", own).delegation.tools == ["create_subagent", "assign_task"]
    assert "assign_each" in load_settings("geo", own | {"model.name": "org/m"}).delegation_tools
