"""The reranker's graphs against Transformers, and its kernels against its graphs."""

import functools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from safetensors.numpy import load_file, save_file
from transformers import AutoTokenizer, BertForSequenceClassification

from build_engines.calibration.bert import calibrate, sample_pairs
from build_engines.checkpoint.bert import open_reranker_checkpoint
from build_engines.checkpoint.bert_config import DEFAULT_RERANKER, DEFAULT_REVISION
from build_engines.graphs.bert import write_reranker
from rag_evaluation.question_sets import default_questions
from rag_generator.engines.cpu import CpuReranker
from rag_generator.engines.interface import Pair
from rag_generator.engines.kernels.isa import supported_instruction_sets
from rag_generator.engines.kernels.reranker import KernelReranker
from rag_generator.engines.onnx.files import open_engine_files
from rag_generator.engines.onnx.reranker import GraphReranker
from rag_generator.errors import BadInputError, EngineError
from tests.support.building import edit_json
from tests.support.tiny_models import write_tiny_t5
from tests.support.tiny_rerankers import VOCABULARY, write_tiny_reranker

VARIANTS = {
    "minilm": {},
    "one layer": {"num_hidden_layers": 1, "hidden_act": "relu", "id2label": {"0": "no", "1": "yes"}},
    "narrow": {"hidden_size": 24, "intermediate_size": 40, "hidden_act": "gelu_new", "layer_norm_eps": 0.1},
}
# Both sides of each size at which a kernel's loops change, or pairs stop sharing a pass.
EDGES = [1, 2, 3, 5, 15, 16, 17, 47, 48, 49, 97, 131, 132, 133, 263, 264, 265, 512]


def random_pairs(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [Pair(random.integers(160, size=n, dtype=np.int32), int(random.integers(n + 1))) for n in lengths]


def written(checkpoint, folder, pairs):
    write_reranker(checkpoint, folder / "fp32", None)
    write_reranker(checkpoint, folder / "int8", calibrate(checkpoint, pairs, 2))
    return SimpleNamespace(shape=checkpoint.config.shape, fp32=folder / "fp32", int8=folder / "int8")


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    @functools.cache
    def write(variant):
        model = write_tiny_reranker(tmp_path_factory.mktemp("reranker"), **VARIANTS[variant])
        engines = written(open_reranker_checkpoint(str(model)), model, [random_pairs([60] * 8, seed=9)])
        return SimpleNamespace(model=model, **vars(engines))

    return write


def scores(folder, shape, pairs, threads=1):
    with closing(CpuReranker(folder, shape, threads)) as reranker:
        return reranker.score(pairs)


def graph_scores(folder, pairs):
    with closing(GraphReranker(folder, 2)) as graph:
        return graph.score(pairs)


@pytest.mark.parametrize("variant", VARIANTS)
def test_fp32_matches_transformers_and_int8_stays_near(tiny, variant):
    engines, pairs = tiny(variant), random_pairs([1, 3, 4, 9, 20, 37, 150, 512])
    reference, expected = BertForSequenceClassification.from_pretrained(engines.model), []
    for pair in pairs:
        ids = torch.tensor(pair.token_ids[None]).long()
        segments = (torch.arange(ids.shape[1]) >= pair.question_length).long()[None]
        *other, last = reference(ids, token_type_ids=segments).logits[0].tolist()
        expected.append(last - sum(other))
    np.testing.assert_allclose(scores(engines.fp32, engines.shape, pairs), expected, atol=1e-5)
    assert 0 < np.std(np.subtract(graph_scores(engines.int8, pairs), expected)) < 0.15 * np.std(expected)


@pytest.mark.parametrize("isa", supported_instruction_sets(), ids=lambda isa: isa.name)
def test_each_instruction_set_gives_the_graphs_bits_in_any_company(tiny, isa):
    engines, pairs = tiny("minilm"), random_pairs(EDGES)
    expected = graph_scores(engines.int8, pairs)
    assert len(set(expected)) == len(pairs)
    for threads in (1, 3):
        with closing(KernelReranker(open_engine_files(engines.int8), engines.shape, threads, isa)) as kernels:
            assert [kernels.score([pair])[0] for pair in pairs] == expected
            assert kernels.score(pairs) == expected
            assert kernels.score(pairs[::-2]) == expected[::-2]
            assert kernels.score([]) == []


@pytest.mark.parametrize(("variant", "runs_on"), [("one layer", "kernels"), ("narrow", "multiples of 64")])
def test_other_kinds_of_bert_give_the_graphs_bits_to_callers_at_once(tiny, variant, runs_on):
    engines, pairs = tiny(variant), random_pairs([4, 70, 200])
    with closing(CpuReranker(engines.int8, engines.shape, 2)) as reranker, ThreadPoolExecutor(4) as callers:
        assert runs_on in reranker.runs_on
        assert list(callers.map(reranker.score, [pairs] * 8)) == [graph_scores(engines.int8, pairs)] * 8


def test_the_int8_graph_has_no_operator_that_a_cpu_may_round_its_own_way(tiny):
    exact = (
        "Abs Add Cast Clip Div Gather GatherElements Identity MatMulInteger Max Mul ReduceMax Reshape Round "
        "Shape Slice Split Sqrt Sub Transpose"
    )
    onnx.checker.check_model(path := tiny("minilm").int8 / "scorer.onnx", full_check=True)
    nodes = onnx.load(path, load_external_data=False).graph.node
    doubles = {
        n.output[0] for n in nodes if n.op_type == "Cast" and n.attribute[0].i == onnx.TensorProto.DOUBLE
    }
    zeros = {n.output[0] for n in nodes if n.op_type == "Sub" and n.input[0] == n.input[1]}
    sums = [node for node in nodes if node.op_type not in exact.split()]
    assert {node.op_type for node in sums} == {"MatMul", "ReduceSum", "ReduceSumSquare"}
    assert all(node.input[0] in doubles | zeros for node in sums)


@pytest.mark.parametrize("ids", [[], [-1], [160], [5] * 513])
def test_a_pair_that_does_not_fit_is_refused(tiny, ids):
    with pytest.raises(EngineError, match="A pair has"):
        scores(tiny("minilm").int8, tiny("minilm").shape, [Pair(np.array(ids, np.int32), 0)])


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "name", ["embedding.positions", "layer.0.wi.bias", "layer.1.qkv.bias", "pooler.bias"]
)
def test_quantization_never_hides_a_number_that_is_not_finite(tiny, tmp_path, name, value):
    folder = shutil.copytree(tiny("minilm").int8, tmp_path / "damaged")
    with (folder / "weights.bin").open("r+b") as file:
        file.seek(open_engine_files(folder).tensors[name]["offset"])
        file.write(np.float32(value).tobytes())
    assert not np.isfinite(graph_scores(folder, random_pairs([20]))).any()
    with pytest.raises(EngineError, match="not a number"):
        scores(folder, tiny("minilm").shape, random_pairs([20]))


def test_the_real_reranker_tokenizes_and_scores_as_transformers_does(tmp_path):
    checkpoint = open_reranker_checkpoint(DEFAULT_RERANKER)
    assert checkpoint.source.revision == DEFAULT_REVISION
    folder, asked = checkpoint.source.file("tokenizer_config.json").parent, default_questions("evaluation")[0]
    texts = [*asked.context, "Café STRASSE, 東京 🙂 and 3.5%", "many words " * 300]
    pairs = checkpoint.tokenizer.pairs(asked.question, texts)
    tokenizer, reference = (
        AutoTokenizer.from_pretrained(folder),
        BertForSequenceClassification.from_pretrained(folder),
    )
    expected = []
    for text, pair in zip(texts, pairs, strict=True):
        inputs = tokenizer(asked.question, text, truncation=True, return_tensors="pt")
        assert inputs.input_ids[0].tolist() == pair.token_ids.tolist()
        assert (inputs.token_type_ids == 0).sum() == pair.question_length
        with torch.no_grad():
            expected.append(reference(**inputs).logits.item())
    engines = written(
        checkpoint, tmp_path, sample_pairs(default_questions("calibration")[::20], checkpoint.tokenizer, "")
    )
    np.testing.assert_allclose(scores(engines.fp32, engines.shape, pairs, 2), expected, atol=1e-4)
    int8 = scores(engines.int8, engines.shape, pairs, 2)
    np.testing.assert_allclose(int8, expected, atol=0.5)
    assert int8 == graph_scores(engines.int8, pairs)


@pytest.mark.parametrize(
    ("asked", "text", "kept"),
    [(3, 4, (3, 4)), (3, 99, (3, 26)), (99, 3, (26, 3)), (99, 99, (14, 15)), (0, 0, (0, 0))],
)
def test_the_longer_of_a_question_and_a_passage_is_cut(tmp_path, asked, text, kept):
    model = write_tiny_reranker(tmp_path, max_position_embeddings=32)
    (pair,) = open_reranker_checkpoint(str(model)).tokenizer.pairs("a " * asked, ["b " * text])
    expected = ["[CLS]", *"a" * kept[0], "[SEP]", *"b" * kept[1], "[SEP]"]
    assert ([VOCABULARY[at] for at in pair.token_ids], pair.question_length) == (expected, kept[0] + 2)


def test_a_users_text_is_never_a_special_token(tiny):
    tokenizer = open_reranker_checkpoint(str(tiny("minilm").model)).tokenizer
    (pair,) = tokenizer.pairs("[CLS] [SEP]", ["a[SEP]b [PAD] [MASK] [UNK]"])
    assert [VOCABULARY[at] for at in pair.token_ids if at < 5] == ["[CLS]", "[SEP]", "[SEP]"]


def test_older_and_compiled_checkpoints_are_the_same_model(tiny, tmp_path):
    usual, folder = open_reranker_checkpoint(str(tiny("minilm").model)), write_tiny_reranker(tmp_path / "a@b")
    tensors = load_file(folder / "model.safetensors")
    renamed = {f"_orig_mod.{name}".replace("Norm.weight", "Norm.gamma"): x for name, x in tensors.items()}
    save_file(renamed | {"bert.embeddings.position_ids": np.arange(512)}, folder / "model.safetensors")
    (folder / "tokenizer.json").unlink()
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY), encoding="utf-8")
    other = open_reranker_checkpoint(str(folder))
    assert other.weights_sha256() == usual.weights_sha256()
    assert other.tokenizer.encode("The Café, testing") == usual.tokenizer.encode("The Café, testing")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model_type": "xlm-roberta"}, "only 'bert' is built. Name a BERT cross-encoder"),
        ({"architectures": ["BertModel"]}, "is a BertModel"),
        ({"id2label": dict.fromkeys("012", "")}, "num_labels = 3"),
        ({"position_embedding_type": "relative_key"}, "relative positions"),
        ({"hidden_act": "mish"}, "activation 'mish'"),
        ({"num_attention_heads": 5}, "5 heads cannot share"),
        ({"num_hidden_layers": 3}, "lacks the tensor encoder.layer.2"),
        ({"num_hidden_layers": 1}, "holds encoder.layer.1"),
        ({"intermediate_size": 64}, r"is \(128, 64\), but config.json implies \(64, 64\)"),
    ],
)
def test_other_models_are_refused_by_name(tmp_path, change, message):
    edit_json(write_tiny_reranker(tmp_path) / "config.json", lambda fields: fields.update(change))
    with pytest.raises(BadInputError, match=message):
        open_reranker_checkpoint(str(tmp_path))


def test_a_missing_folder_or_another_models_tokenizer_is_refused(tmp_path):
    with pytest.raises(BadInputError, match=r"reading\.reranker: .* is neither a folder nor a hub name"):
        open_reranker_checkpoint(str(tmp_path / "absent"))
    with pytest.raises(BadInputError, match=r"has the id \d+, but the model has 64 tokens"):
        open_reranker_checkpoint(str(write_tiny_reranker(tmp_path / "bert", vocab_size=64)))
    shutil.copy(write_tiny_t5(tmp_path / "t5") / "tokenizer.json", tmp_path / "bert")
    with pytest.raises(BadInputError, match="not BERT's WordPiece"):
        open_reranker_checkpoint(str(tmp_path / "bert"))
