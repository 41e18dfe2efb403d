"""A T5's tokenizer, and whether a bundle can read and write with it as Transformers does."""

from pathlib import Path

import tokenizers

from build_engines.checkpoint.source import ModelSource
from build_engines.checkpoint.weight_files import read_json
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.characters import UNKNOWN
from rag_generator.errors import BadInputError

_BESIDE_SENTENCEPIECE = ("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json")
# Spaces, a word in several pieces, and characters of two, three and four bytes that few vocabularies hold.
_PROBES = ("what is the answer", "unanswerableness", "ǂ", "ꙮ", "🜁")
_REMEDY = "Name a T5 with a SentencePiece vocabulary of whole characters, as T5 and Flan-T5 have."


def read_tokenizer(source: ModelSource, model: str) -> str:
    """The text of tokenizer.json."""
    find = source.optional_file if source.is_at_hand("spiece.model") else source.file
    if file := find("tokenizer.json"):
        read_json(file)
        return file.read_text(encoding="utf-8-sig")
    if pieces := source.file("spiece.model"):
        for name in _BESIDE_SENTENCEPIECE:
            source.optional_file(name)
        return _converted(pieces)
    raise BadInputError(
        f"{model} has neither tokenizer.json nor spiece.model. Write its tokenizer beside the weights with "
        "`AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)`, and build from that folder."
    )


def check_spelling(tokenizer: Tokenizer, plain: tokenizers.Tokenizer, model: str) -> None:
    """Stops, streams and citations join tokens as text, so each token must stand for whole characters."""
    for probe in _PROBES:
        spelled = tokenizer.decode(tokenizer.encode(probe))
        if spelled.strip() not in ("", probe) and UNKNOWN not in spelled:
            raise BadInputError(
                f"The tokenizer of {model} spells {probe!r} as {spelled!r}, so answers would be garbled. "
                f"Byte-level BPE, as in CodeT5, byte fallback and WordPiece are not built. {_REMEDY}"
            )
    plain.no_padding()
    if (wrapped := plain.encode(_PROBES[0])).special_tokens_mask[:1] == [1]:
        raise BadInputError(
            f"The tokenizer of {model} starts each prompt with {wrapped.tokens[0]}, and a bundle adds only "
            f"the end token. {_REMEDY}"
        )


def _converted(pieces: Path) -> str:
    from transformers import T5TokenizerFast  # the class by name, so that no checkpoint can bring its own

    try:
        tokenizer = T5TokenizerFast.from_pretrained(pieces.parent, local_files_only=True)
    except Exception as error:  # Transformers tries several readers, and raises the last one's error
        raise BadInputError(f"{pieces} does not load ({error}). Save or download it again.") from None
    return str(tokenizer.backend_tokenizer.to_str())
