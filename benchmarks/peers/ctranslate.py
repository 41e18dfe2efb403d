"""CTranslate2 with INT8 weights. A variant names an instruction set, which it uses only when told to."""

import json
import os
from pathlib import Path

from benchmarks.peers.interface import Generate, Setup, Tokens, bar_imports


def convert(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(str(folder), quantization="int8", force=True)


def load(setup: Setup) -> Generate:
    setting = setup.setting
    os.environ["CT2_PACKED_GEMM"] = os.environ["CT2_USE_EXPERIMENTAL_PACKED_GEMM"] = "1"
    if setting.variant:
        os.environ["CT2_FORCE_CPU_ISA"] = setting.variant
    bar_imports("torch", "transformers")
    import ctranslate2

    pieces = json.loads((setup.folder / "shared_vocabulary.json").read_text(encoding="utf-8"))
    ids = {piece: index for index, piece in enumerate(pieces)}
    translator = ctranslate2.Translator(
        str(setup.folder), compute_type="int8", inter_threads=setting.workers, intra_threads=setting.threads
    )
    barred = None if setup.barred_token is None else [[pieces[setup.barred_token]]]

    def generate(prompts: Tokens, batch: int) -> Tokens:
        # It sorts the prompts by length, and spreads the batches over its workers.
        results = translator.translate_batch(
            [[pieces[token] for token in prompt] for prompt in prompts],
            max_batch_size=batch,
            beam_size=1,
            max_decoding_length=setup.max_tokens,
            suppress_sequences=barred,
        )
        return [[ids[piece] for piece in result.hypotheses[0]] for result in results]

    return generate
