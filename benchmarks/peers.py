"""CTranslate2 INT8 and Transformers FP32, called directly, with no server.

Each setting lives in a process of its own, so that its memory can be read and its threads meet no others.
Peers are handed token ids and hand back token ids: only our side pays for tokenizing and extraction.
"""

import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

Prompts = Sequence[list[int]]
Generate = Callable[[Prompts, int], list[list[int]]]  # (prompts, batch size) -> tokens

_generate: Generate  # in a peer's process


@dataclass(frozen=True, slots=True)
class Setting:
    engine: str  # "CTranslate2" or "Transformers"
    workers: int
    threads: int
    isa: str = ""  # CTranslate2 uses AVX-512 outside its products only when told to

    def __str__(self) -> str:
        return f"{self.workers} worker(s) x {self.threads} thread(s) {self.isa}".strip()


class Peer:
    def __init__(self, setting: Setting, model: str, converted: Path, max_tokens: int) -> None:
        self._pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        pid, self.start_seconds = self._pool.submit(_load, setting, model, converted, max_tokens).result()
        self.process = psutil.Process(pid)

    def run(self, prompts: Prompts, batch: int | None) -> tuple[float, list[float], list[list[int]]]:
        """Seconds, latencies and tokens. Without `batch`, one prompt at a time; with it, all at once."""
        return self._pool.submit(_run, prompts, batch).result()

    def close(self) -> None:
        self._pool.shutdown()


def convert(model: str, folder: Path) -> None:
    """CTranslate2's own conversion, in another process because it loads torch."""
    if not (folder / "model.bin").exists():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            pool.submit(_convert, model, folder).result()


def _convert(model: str, folder: Path) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(model).convert(f"{folder}.partial", quantization="int8", force=True)
    Path(f"{folder}.partial").rename(folder)


def _load(setting: Setting, model: str, converted: Path, max_tokens: int) -> tuple[int, float]:
    global _generate
    start = time.perf_counter()
    os.environ["OMP_NUM_THREADS"] = str(setting.threads)
    if setting.engine == "CTranslate2":
        _generate = _ctranslate2(setting, converted, max_tokens)
    else:
        _generate = _transformers(setting, model, max_tokens)
    return os.getpid(), time.perf_counter() - start


def _run(prompts: Prompts, batch: int | None) -> tuple[float, list[float], list[list[int]]]:
    start = time.perf_counter()
    if batch:
        tokens = _generate(prompts, batch)
        return time.perf_counter() - start, [], tokens
    latencies, tokens = [], []
    for prompt in prompts:
        sent = time.perf_counter()
        tokens += _generate([prompt], 1)
        latencies.append(time.perf_counter() - sent)
    return time.perf_counter() - start, latencies, tokens


def _ctranslate2(setting: Setting, converted: Path, max_tokens: int) -> Generate:
    os.environ["CT2_PACKED_GEMM"] = "1"  # where its backend can pack weights
    if setting.isa:
        os.environ["CT2_FORCE_CPU_ISA"] = setting.isa
    for only_for_converting in ("torch", "transformers"):  # they would count against its memory and start-up
        sys.modules[only_for_converting] = None  # type: ignore[assignment]
    import ctranslate2

    pieces = json.loads((converted / "shared_vocabulary.json").read_text(encoding="utf-8"))
    ids = {piece: index for index, piece in enumerate(pieces)}
    translator = ctranslate2.Translator(
        str(converted), compute_type="int8", inter_threads=setting.workers, intra_threads=setting.threads
    )

    def generate(prompts: Prompts, batch: int) -> list[list[int]]:
        # It sorts the prompts by length, and spreads the batches over its workers.
        source = [[pieces[token] for token in prompt] for prompt in prompts]
        results = translator.translate_batch(
            source, max_batch_size=batch, beam_size=1, max_decoding_length=max_tokens
        )
        return [[ids[piece] for piece in result.hypotheses[0]] for result in results]

    return generate


def _transformers(setting: Setting, model: str, max_tokens: int) -> Generate:
    import torch
    import transformers

    torch.set_num_threads(setting.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    t5 = transformers.T5ForConditionalGeneration.from_pretrained(model, dtype=torch.float32)
    special = {t5.config.pad_token_id, t5.config.eos_token_id}

    def generate(prompts: Prompts, batch: int) -> list[list[int]]:
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        tokens: dict[int, list[int]] = {}
        for start in range(0, len(order), batch):
            chosen = order[start : start + batch]
            rows = [torch.tensor(prompts[index]) for index in chosen]
            padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
            written = t5.generate(padded.clamp(min=0), attention_mask=padded >= 0, max_new_tokens=max_tokens)
            for index, row in zip(chosen, written.tolist(), strict=True):
                tokens[index] = [token for token in row if token not in special]
        return [tokens[index] for index in range(len(prompts))]

    return generate
