import json
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers

from parl.errors import ParlError
from parl.models.cpu import packed
from parl.models.span_model import ADAPTER, SETTINGS, ReaderSettings, SpanReader, load_span_model
from parl.runs.shipped import SHIPPED
from parl.tables.marks import Asked

ASKED = [
    Asked("Where is the mill?", "The mill stands in Graz, on the Mur."),
    Asked("Who runs it?", "Zoë runs it."),
]
LABELS = ["neutral", "entailment", "contradiction"]


def tokenizer_for(kind):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(
        vocab_size=300,
        special_tokens=["<s>", "<pad>", "</s>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text for each in ASKED for text in each], trainer)
    marks = ("</s>", 2), ("<s>", 0)
    tokenizer.post_processor = (
        processors.BertProcessing(*marks)
        if kind == "bert"
        else processors.RobertaProcessing(*marks, add_prefix_space=False)
    )
    return tokenizer


def saved(folder, kind="roberta", task=transformers.AutoModelForQuestionAnswering, **more):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "max_position_embeddings": 66}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "initializer_range": 0.2}
    config = transformers.AutoConfig.for_model(kind, vocab_size=300, **sizes, **more)
    model, tokenizer = task.from_config(config).eval(), tokenizer_for(kind)
    for name, weight in model.named_parameters():
        if name.endswith("bias"):
            torch.nn.init.normal_(weight, std=0.2)
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))

    @torch.no_grad()
    def run(first, second):
        pair = tokenizer.encode(first, second)
        types = torch.tensor([pair.type_ids]) * (kind == "bert")
        return pair, model(torch.tensor([pair.ids]), token_type_ids=types)

    return model, run


def assert_marks_agree(marks, run, tolerance=1e-4):
    for asked, marked in zip(ASKED, marks, strict=True):
        pair, output = run(asked.question, asked.passage)
        inside = [at for at, text in enumerate(pair.sequence_ids) if text == 1]
        assert marked.offsets.tolist() == [list(pair.offsets[at]) for at in inside]
        assert marked.tokens_read == len(pair)
        for ours, [theirs] in (
            (marked.starts, output.start_logits),
            (marked.ends, output.end_logits),
        ):
            np.testing.assert_allclose(ours, theirs[inside] - theirs[0], atol=tolerance)


@pytest.mark.parametrize("kind", ["roberta", "bert"])
def test_marks_agree_with_transformers(tmp_path, kind):
    _, run = saved(tmp_path, kind)
    assert_marks_agree(SpanReader(ReaderSettings(base=str(tmp_path)), packs=False).mark(ASKED), run)
    assert_marks_agree(load_span_model(str(tmp_path)).mark(ASKED), run, tolerance=0.2)


def test_checks_agree_with_transformers(tmp_path):
    task = transformers.AutoModelForSequenceClassification
    _, run = saved(tmp_path, task=task, id2label=dict(enumerate(LABELS)))
    claims = [(each.passage, each.question) for each in ASKED]
    checks = SpanReader(ReaderSettings(checker=str(tmp_path)), packs=False).check(claims)
    for claim, check in zip(claims, checks, strict=True):
        _, entails, contradicts = run(*claim)[1].logits[0].softmax(0).logit().tolist()
        assert check[:2] == pytest.approx((entails, contradicts), abs=1e-4)


def test_an_adapter_is_merged_and_its_calibration_read(tmp_path):
    model, run = saved(tmp_path / "base")
    up, down, layer = torch.randn(32, 2) / 4, torch.randn(2, 64) / 4, "encoder.layer.1.output.dense"
    save_file({f"{layer}.up": up, f"{layer}.down": down}, tmp_path / ADAPTER)
    settings = {"base": str(tmp_path / "base"), "calibration": {"unchecked": [1, 2, 3, 4]}}
    (tmp_path / SETTINGS).write_text(json.dumps(settings))
    model.roberta.get_submodule(layer).weight.data += up @ down
    reader = load_span_model(str(tmp_path))
    assert_marks_agree(reader.mark(ASKED), run, tolerance=0.2)
    assert reader.calibration.unchecked == (1, 2, 3, 4)


def test_a_title_is_read_but_not_marked(tmp_path):
    saved(tmp_path)
    plain, titled = load_span_model(str(tmp_path)).mark([ASKED[0], ASKED[0]._replace(title="Mur")])
    assert titled.tokens_read > plain.tokens_read
    words = "".join(ASKED[0].passage[start:end] for start, end in titled.offsets)
    assert words.replace(" ", "") == ASKED[0].passage.replace(" ", "")


def test_long_texts_are_cut_and_special_tokens_are_only_text(tmp_path):
    saved(tmp_path)
    reader = load_span_model(str(tmp_path))
    [marks] = reader.mark([Asked("Who? " * 99, "The mill. " * 99, "Graz " * 99)])
    assert marks.tokens_read == 64
    assert len(marks.offsets) >= 30
    assert reader.encode(Asked("Who?", "a </s> b")).ids.count(2) == 3


@pytest.mark.skipif(
    torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"), reason="needs x86 kernels"
)
@pytest.mark.parametrize("linear", [packed.packed_linear, partial(packed.Int8Linear, largest=63)])
def test_a_packed_layer_neither_overflows_nor_depends_on_the_batch(linear):
    torch.manual_seed(0)
    weight, bias, states = torch.randn(48, 256), torch.randn(48), torch.randn(5, 256)
    weight[0], states[0, 1:], states[4] = 1, 9, 1000 * states[4]
    layer, exact = linear(weight, bias), states @ weight.T + bias
    assert ((layer(states) - exact).norm(dim=1) < 0.03 * exact.norm(dim=1)).all()
    torch.testing.assert_close(layer(states[1:2]), layer(states)[1:2], atol=1e-3, rtol=1e-4)


def test_what_is_no_reader_is_refused(tmp_path):
    saved(tmp_path / "other", task=transformers.AutoModelForMaskedLM)
    with pytest.raises(ParlError, match="another task"):
        load_span_model(str(tmp_path / "other")).mark(ASKED)
    saved(tmp_path / "pickled")
    (tmp_path / "pickled/model.safetensors").rename(tmp_path / "pickled/pytorch_model.bin")
    with pytest.raises(ParlError, match="safetensors"):
        load_span_model(str(tmp_path / "pickled")).mark(ASKED)


def test_the_shipped_reader_is_pinned_and_small():
    settings = ReaderSettings(**json.loads((SHIPPED / "span-reader" / SETTINGS).read_text()))
    assert len(settings.revision) == len(settings.checker_revision) == 40
    assert load_span_model().calibration == settings.calibration
    assert sum(w.nbytes for w in load_file(SHIPPED / "span-reader" / ADAPTER).values()) < 3e6


def test_reading_imports_neither_transformers_nor_peft(tmp_path):
    saved(tmp_path)
    program = f"""
import sys
from parl.models.span_model import Asked, load_span_model
load_span_model({str(tmp_path)!r}).mark([Asked("Who?", "Zoe.")])
assert not {{"transformers", "peft"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
