"""The tokenizer that `answer_extractor`'s config names."""

import base64
from collections.abc import Mapping
from pathlib import Path

from tokenizers import Tokenizer

from rag_generator.errors import BadInputError

_TIKTOKEN = "tiktoken:"
# Extraction only decodes, so how a text would be split matters just to the check of the contract.
_ANY_SPLIT = r"\s?\S+|\s+"


def open_tokenizer(parameters: Mapping[str, str], model_folder: Path) -> object | None:
    """`tokenizer` is tiktoken:NAME, or the path of a tokenizer.json, its folder or a .tiktoken file."""
    name = parameters.get("tokenizer", "")
    if not name:
        return None
    path = model_folder / name
    try:
        if name.startswith(_TIKTOKEN) or path.suffix == ".tiktoken":
            return _open_tiktoken(name, path)
        path = path / "tokenizer.json" if path.is_dir() else path
        return Tokenizer.from_str(path.read_text(encoding="utf-8"))
    except ImportError:
        raise BadInputError(f"The parameter tokenizer is {name}, which needs: pip install tiktoken") from None
    except Exception as error:  # tokenizers raises nothing narrower
        raise BadInputError(
            f"The parameter tokenizer is {name}, which cannot be loaded: {error}. Name a tokenizer.json or a "
            f".tiktoken file in the model's folder, or {_TIKTOKEN}ENCODING."
        ) from None


def _open_tiktoken(name: str, path: Path) -> object:
    import tiktoken

    if name.startswith(_TIKTOKEN):
        return tiktoken.get_encoding(name.removeprefix(_TIKTOKEN))
    # tiktoken's own loader caches a file by its path, and would go on serving an old one.
    lines = (line.split() for line in path.read_bytes().splitlines() if line.strip())
    ranks = {base64.b64decode(token): int(rank) for token, rank in lines}
    return tiktoken.Encoding(path.stem, pat_str=_ANY_SPLIT, mergeable_ranks=ranks, special_tokens={})
