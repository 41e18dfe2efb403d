"""Transformers in FP32."""

from pathlib import Path

from benchmarks.peers.interface import Generate, Setup, Tokens, in_batches


def convert(model: str, folder: Path) -> None:
    import torch
    from transformers import T5ForConditionalGeneration

    T5ForConditionalGeneration.from_pretrained(model, dtype=torch.float32).save_pretrained(folder)


def load(setup: Setup) -> Generate:
    import torch
    import transformers

    torch.set_num_threads(setup.setting.threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    t5 = transformers.T5ForConditionalGeneration.from_pretrained(setup.folder)
    special = {t5.config.pad_token_id, setup.start_token, setup.end_token}

    def answer(prompts: Tokens) -> Tokens:
        rows = [torch.tensor(prompt) for prompt in prompts]
        padded = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
        written = t5.generate(
            padded.clamp(min=0), attention_mask=padded >= 0, max_new_tokens=setup.max_tokens
        )
        return [[token for token in row if token not in special] for row in written.tolist()]

    return in_batches([answer] * setup.setting.workers)
