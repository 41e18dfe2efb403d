"""llama.cpp, through llama_cpp.c. A variant names the weights' type, and whether BLAS multiplies a prompt.

A worker takes one prompt at a time: its encoder joins a batch into one sequence, with attention over all.
"""

import ctypes
import json
from functools import partial
from pathlib import Path

from benchmarks.peers.interface import INSTALLED, Generate, Setup, Tokens, in_batches, use_bench_packages

LIBRARY = INSTALLED / "llama_cpp.so"
_TYPES = ("Q8_0", "F32")


def convert(model: str, folder: Path) -> None:
    """conda-forge's package lacks llama.cpp's converter. These files hold no tokenizer, and need none."""
    from build_engines.checkpoint.t5 import open_checkpoint
    from build_engines.checkpoint.t5_config import tensor_shapes

    checkpoint = open_checkpoint(model)
    config = json.loads(checkpoint.source.file("config.json").read_bytes())
    use_bench_packages()
    import gguf

    names = gguf.get_tensor_name_map(
        gguf.MODEL_ARCH.T5, max(config["num_layers"], config["num_decoder_layers"])
    )
    for kind in _TYPES:
        writer = gguf.GGUFWriter(folder / f"{kind}.gguf", "t5")
        writer.add_tokenizer_model("none")
        writer.add_vocab_size(config["vocab_size"])
        writer.add_context_length(config.get("n_positions", 512))
        writer.add_embedding_length(config["d_model"])
        writer.add_feed_forward_length(config["d_ff"])
        writer.add_block_count(config["num_layers"])
        writer.add_decoder_block_count(config["num_decoder_layers"])
        writer.add_head_count(config["num_heads"])
        writer.add_key_length(config["d_kv"])
        writer.add_value_length(config["d_kv"])
        writer.add_layer_norm_rms_eps(config["layer_norm_epsilon"])
        writer.add_relative_attn_buckets_count(config["relative_attention_num_buckets"])
        for name in tensor_shapes(checkpoint.config):
            values = checkpoint.weight(name)
            stored = gguf.GGMLQuantizationType[kind if values.ndim == 2 and "bias" not in name else "F32"]
            theirs = names.get_name(name, try_suffixes=(".weight",))
            writer.add_tensor(theirs, gguf.quantize(values, stored), raw_dtype=stored)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def load(setup: Setup) -> Generate:
    setting, library = setup.setting, ctypes.CDLL(str(LIBRARY))
    library.open_model.restype = library.open_context.restype = ctypes.c_void_p
    path = setup.folder / f"{setting.variant.split()[0]}.gguf"
    if not (model := library.open_model(bytes(path), "BLAS" in setting.variant)):
        raise RuntimeError(f"llama.cpp cannot load {path}")

    def answer(context: ctypes.c_void_p, prompts: Tokens) -> Tokens:
        answers, written = [], (ctypes.c_int32 * setup.max_tokens)()
        for prompt in prompts:
            ids, marks = (ctypes.c_int32 * len(prompt))(*prompt), (setup.start_token, setup.end_token)
            if (count := library.answer(context, ids, len(ids), *marks, written, len(written))) < 0:
                raise RuntimeError("llama.cpp failed on a prompt")
            answers.append(written[:count])
        return answers

    sizes = (setting.threads, setup.max_input_tokens, setup.max_tokens)
    contexts = [library.open_context(ctypes.c_void_p(model), *sizes) for _ in range(setting.workers)]
    return in_batches([partial(answer, ctypes.c_void_p(context)) for context in contexts])
