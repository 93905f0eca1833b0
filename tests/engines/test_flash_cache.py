"""The cache for flash attention. Without a GPU, a plain loop stands in for PyTorch's kernel."""

from inspect import signature

import pytest
import torch
from test_local_engine import assert_as_uncached, random_ids
from tiny_models import complete_all, plain_logprobs, tiny_model
from torch.nn.attention import varlen

from parl.config.agents import ModelSettings
from parl.inference.engine import LocalEngine
from parl.inference.flash_attention import FlashCache
from parl.models.loading import Loader

KERNEL = signature(varlen.varlen_attn)
pytestmark = pytest.mark.skipif("block_table" not in KERNEL.parameters, reason="needs torch 2.13")


def stand_in(calls, aligns_ends=True, mixes_up=False):
    """What `varlen_attn` documents, with the limits of FlashAttention-2."""

    def attend(*args, **kwargs):
        calls.append(given := KERNEL.bind(*args, **kwargs).arguments)
        query, starts, table = given["query"], given["cu_seq_q"].tolist(), given["block_table"]
        assert given["key"].shape[1] % 256 == 0
        assert given["window_size"] == (-1, 0)
        assert table.dtype == given["seqused_k"].dtype == given["cu_seq_q"].dtype == torch.int32
        assert len(given["cu_seq_k"]) == len(starts) == len(table) + 1
        outputs = []
        for number, used in enumerate(given["seqused_k"].tolist()):
            queries = query[starts[number] : starts[number + 1]]
            assert len(queries) <= given["max_q"]
            assert used <= given["max_k"]
            keys, values = (
                pool[table[number]].flatten(0, 1)[:used].repeat_interleave(2, dim=1)
                for pool in (given["key"], given["value"])
            )
            scale = given["scale"] or query.shape[-1] ** -0.5
            scores = torch.einsum("qhd,khd->hqk", queries, keys) * scale
            seen = torch.ones(len(queries), used).tril((used - len(queries)) * aligns_ends).bool()
            weights = scores.where(seen, -torch.inf).softmax(dim=-1)
            outputs.append(torch.einsum("hqk,khd->qhd", weights, values))
        assert given["num_splits"] == 1
        return torch.cat(outputs[::-1] if mixes_up else outputs)

    return attend


def test_turns_that_share_blocks_and_outgrow_the_cache_get_uncached_log_probs(monkeypatch):
    monkeypatch.setattr(varlen, "varlen_attn", stand_in(calls := []))
    monkeypatch.setattr(FlashCache, "unfit_devices", ())
    model, shared = tiny_model(), random_ids(600)
    prompts = [shared, shared, random_ids(1200, 1), *(random_ids(505, n) for n in range(2, 9)), [4]]
    turns = complete_all(LocalEngine(model, 8, cache_mb=1), prompts, 20, stop_ids=frozenset())
    assert_as_uncached(model, prompts, turns)
    assert any(
        len(table := call["block_table"]) > 1 and torch.equal(table[0, :2], table[1, :2])
        for call in calls
    )


def test_a_kernel_that_is_missing_or_computes_something_else_is_not_used(monkeypatch):
    monkeypatch.setattr(FlashCache, "unfit_devices", ())
    like = tiny_model().token_cache
    assert not FlashCache.works_for(like)  # a CPU has none
    monkeypatch.setattr(varlen, "varlen_attn", stand_in([], aligns_ends=False))
    assert not FlashCache.works_for(like)
    monkeypatch.setattr(varlen, "varlen_attn", stand_in([], mixes_up=True))
    assert not FlashCache.works_for(like)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_reads_its_cache_in_place(tmp_path):
    tiny_model(head_dim=64).save_pretrained(tmp_path)
    model = Loader(ModelSettings(device="cuda", dtype="bfloat16")).frozen(str(tmp_path))
    assert FlashCache.works_for(model.token_cache)
    prompts = [random_ids(600), random_ids(600), random_ids(5)]
    for prompt, turn in zip(prompts, complete_all(LocalEngine(model), prompts), strict=True):
        assert turn.logprobs == pytest.approx(
            plain_logprobs(model, prompt, turn.token_ids), abs=0.2
        )
