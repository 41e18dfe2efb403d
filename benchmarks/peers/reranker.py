"""A cross-encoder on ONNX Runtime, with INT8 weights and whatever its optimizer for BERT can fuse."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.peers.interface import Pair, Setup, use_bench_packages

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
_SAMPLE = ("When did the bridge open?", "The bridge opened in July 2000, five years after work on it began.")
_MOST_ERROR = 0.5  # of a score, which runs from about -11 to 11


def convert(model: str, folder: Path) -> None:
    use_bench_packages()
    import torch
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name, _, revision = model.partition("@")
    where = {"pretrained_model_name_or_path": name, "revision": revision or None}
    bert = AutoModelForSequenceClassification.from_pretrained(**where, attn_implementation="eager")
    sample = AutoTokenizer.from_pretrained(**where)(*_SAMPLE, return_tensors="pt")
    exported = str(folder / "fp32.onnx")

    class Traceable(torch.nn.Module):
        """Transformers' own making of the mask cannot be traced."""

        def __init__(self) -> None:
            super().__init__()
            self.bert = bert

        def forward(self, ids: Any, mask: Any, types: Any) -> Any:
            bias = (1.0 - mask.unsqueeze(1).unsqueeze(2).float()) * -10000.0
            return self.bert(input_ids=ids, attention_mask=bias, token_type_ids=types).logits

    torch.onnx.export(
        Traceable().eval(),
        tuple(sample[key] for key in _INPUTS),
        exported,
        input_names=list(_INPUTS),
        dynamic_axes={key: {0: "rows", 1: "tokens"} for key in _INPUTS},
        opset_version=17,
        dynamo=False,
    )
    fused = optimize_model(exported, "bert", bert.config.num_attention_heads, bert.config.hidden_size)
    print(fused.get_fused_operator_statistics())
    fused.save_model_to_file(exported)
    # Without VNNI, sums of full 8-bit weights overflow.
    quantize_dynamic(
        exported,
        folder / "int8.onnx",
        per_channel=True,
        reduce_range=True,
        extra_options={"DefaultTensorType": 1},
    )
    pair = sample["input_ids"][0].tolist(), int((sample["token_type_ids"] == 0).sum())
    if (error := abs(_score(_session(folder), pair) - bert(**sample).logits.item())) > _MOST_ERROR:
        raise RuntimeError(f"The converted reranker's score is {error:.2f} from that of Transformers.")


def load(setup: Setup) -> Callable[[list[Pair]], list[float]]:
    """One pair to a thread, on all cores, which needs no padding and no waiting inside a product."""
    assert setup.reranker
    session, pool = (
        _session(setup.reranker),
        ThreadPoolExecutor(setup.setting.workers * setup.setting.threads),
    )
    return lambda pairs: list(pool.map(lambda pair: _score(session, pair), pairs))


def _session(folder: Path) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(folder / "int8.onnx", options, ["CPUExecutionProvider"])


def _score(session: Any, pair: Pair) -> float:
    import numpy as np

    ids = np.array([pair[0]])
    values = ids, np.ones_like(ids), (np.arange(ids.size)[None] >= pair[1]).astype(np.int64)
    feed = {
        port.name: values[_INPUTS.index(port.name)].astype(port.type[7:-1]) for port in session.get_inputs()
    }
    return float(session.run(None, feed)[0].item())
