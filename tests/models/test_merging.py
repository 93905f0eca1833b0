"""An adapter that is merged gives the log-probs that it gave, or is refused."""

import pytest
import tiny_models
import torch
from peft import LoraConfig, PeftModel, PromptTuningConfig, get_peft_model
from transformers import AutoModelForCausalLM

from parl import ParlError
from parl.config.agents import ModelSettings
from parl.models.loading import Loader, merged

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
IDS = torch.tensor([[1, 3, 200, 5, 7]])


@pytest.fixture(scope="module")
def tied(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tied")
    tiny_models.tiny_model(tie_word_embeddings=True).save_pretrained(folder)
    return folder


def lora(**options):
    return LoraConfig(task_type="CAUSAL_LM", r=2, **{"target_modules": ["q_proj"]} | options)


def save_adapter(base, config, folder):
    network = get_peft_model(AutoModelForCausalLM.from_pretrained(base), config)
    torch.manual_seed(0)
    for weight in (weight for weight in network.parameters() if weight.requires_grad):
        weight.data += 0.2 * torch.randn_like(weight)
    network.save_pretrained(folder, save_embedding_layers=False)
    return str(folder)


def logprobs(network):
    return network(input_ids=IDS).logits.log_softmax(-1)


@pytest.mark.parametrize(
    ("options", "stays_tied"),
    [
        ({}, True),
        ({"target_modules": ["lm_head"]}, False),
        ({"target_modules": ["embed_tokens"]}, False),
        ({"target_modules": ["embed_tokens", "lm_head"]}, False),
        ({"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, True),
        ({"modules_to_save": ["lm_head"]}, False),
        ({"trainable_token_indices": [3, 200]}, True),
        ({"trainable_token_indices": {"lm_head": [3, 200]}}, False),
        ({"layer_replication": [(0, 2), (1, 2)]}, True),
    ],
)
def test_weights_that_layers_share_are_merged_apart(tied, tmp_path, options, stays_tied):
    adapter = save_adapter(tied, lora(**options), tmp_path / "adapter")
    base = AutoModelForCausalLM.from_pretrained(tied)
    untrained = logprobs(base)
    expected = logprobs(PeftModel.from_pretrained(base, adapter))
    assert (expected - untrained).abs().max() > 0.1

    merged(adapter, "auto")[0].save_pretrained(tmp_path / "merged")
    saved = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    assert saved.config.tie_word_embeddings == stays_tied
    learning = Loader(ModelSettings(device="cpu")).policy(adapter, seed=0).network
    for network in (saved, learning):
        torch.testing.assert_close(logprobs(network), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "config",
    [
        lora(target_modules=["lm_head"], trainable_token_indices=[3]),
        lora(lora_bias=True),
        lora(alora_invocation_tokens=[3]),
        PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2),
    ],
)
def test_an_adapter_that_no_weights_can_stand_for_is_refused(tied, tmp_path, config):
    with pytest.raises(ParlError, match=r"cannot be merged into its base|cannot load the model"):
        merged(save_adapter(tied, config, tmp_path), "auto")
