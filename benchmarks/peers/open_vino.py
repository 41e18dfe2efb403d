"""OpenVINO with INT8 weights, as Optimum exports them, but called without Optimum's Python or torch."""

from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.peers.interface import Generate, Setup, Tokens, in_batches, use_bench_packages

# How activations are quantized on the way into a product, where the CPU lets it. Its default is groups of 32.
_GROUP_SIZES = {"": 32, "FP32 activations": 0}


def convert(model: str, folder: Path) -> None:
    use_bench_packages()
    from optimum.intel import OVModelForSeq2SeqLM

    exported = OVModelForSeq2SeqLM.from_pretrained(model, export=True, load_in_8bit=True, compile=False)
    exported.save_pretrained(folder)


def load(setup: Setup) -> Generate:
    use_bench_packages()
    import openvino

    setting, core = setup.setting, openvino.Core()
    options = {
        "NUM_STREAMS": 1,
        "INFERENCE_NUM_THREADS": setting.threads,
        "ENABLE_CPU_PINNING": False,  # or every worker takes the first core
        "ENABLE_HYPER_THREADING": True,  # or it takes two virtual cores for one
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": _GROUP_SIZES[setting.variant],
    }

    def request(half: str) -> Any:
        model = core.compile_model(setup.folder / f"openvino_{half}_model.xml", "CPU", options)
        return model.create_infer_request()

    # A model for each worker: with two streams on one model, the stateful decoder failed on its shapes.
    return in_batches(
        [partial(_answer, request("encoder"), request("decoder"), setup) for _ in range(setting.workers)]
    )


def _answer(encoder: Any, decoder: Any, setup: Setup, prompts: Tokens) -> Tokens:
    import numpy as np

    rows, longest = len(prompts), max(map(len, prompts))
    padded = np.array([prompt + [-1] * (longest - len(prompt)) for prompt in prompts])
    mask, shared = (padded >= 0).astype(np.int64), {"share_inputs": True, "share_outputs": True}
    inputs = {
        "encoder_hidden_states": encoder.infer(
            {"input_ids": padded * mask, "attention_mask": mask}, **shared
        )[0],
        "encoder_attention_mask": mask,
        "beam_idx": np.arange(rows, dtype=np.int32),
    }
    decoder.reset_state()  # the keys and values of earlier steps are its state
    names = {port.any_name for port in decoder.model_inputs}
    last, has_ended = np.full(rows, setup.start_token), np.zeros(rows, bool)
    written: Tokens = [[] for _ in prompts]
    for step in range(setup.max_tokens):
        inputs["input_ids"] = last[:, None]
        if "cache_position" in names:
            inputs["cache_position"] = np.array([step])
        last = decoder.infer(inputs, **shared)[0][:, -1].argmax(-1)
        has_ended |= last == setup.end_token
        if has_ended.all():
            break
        for row in np.flatnonzero(~has_ended):
            written[row].append(int(last[row]))
    return written
