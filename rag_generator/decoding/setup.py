"""What all the jobs of one bundle share."""

import json
import re
from collections.abc import Iterable

from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.pair_tokenizer import PairTokenizer
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.generation import Choice, Generation
from rag_generator.decoding.options import RowOptions
from rag_generator.engines.interface import ModelShape, Pair
from rag_generator.reading.prompt import Prompt, Shortlist

_T5_OWN = re.compile(r"<pad>|</s>|<unk>|<extra_id_\d+>")


class Setup:
    def __init__(
        self,
        shape: ModelShape,
        tokenizer: Tokenizer,
        contract: BundleContract,
        bundle_id: str,
        pair_tokenizer: PairTokenizer | None,
    ) -> None:
        self.shape, self.tokenizer, self.contract = shape, tokenizer, contract
        self.refusal_ids = tokenizer.encode(contract.confidence.refusal)
        self._bundle_id, self._pair_tokenizer = bundle_id, pair_tokenizer
        self._extraction = contract.to_dict()["extraction"]
        self._special = {token: tokenizer.name(token) for token in tokenizer.special_ids}
        self.added_ids = {token for token, name in self._special.items() if not _T5_OWN.fullmatch(name)}
        lists = (value for value in self._extraction.values() if isinstance(value, list))
        self._spoken = self._named(mark for marks in lists for mark in marks if isinstance(mark, str))

    def spoken_tokens(self, stop_words: tuple[str, ...]) -> dict[int, str]:
        """The special tokens that an abstention, a delimiter or a stop names. The others add no text."""
        return self._spoken | self._named(stop_words) if stop_words else self._spoken

    def pairs(self, shortlist: Shortlist) -> list[Pair]:
        assert self._pair_tokenizer
        return self._pair_tokenizer.pairs(shortlist.question, shortlist.texts)

    def generation(self, prompt: Prompt, options: RowOptions) -> Generation:
        return Generation(
            extraction=json.dumps(self._extraction | {"stop": options.stop_words}),
            min_score=self.contract.acceptance.min_score,
            prompt=prompt.text,
            excerpts=list(prompt.excerpts),
            readings=self.tokenizer.readings("\n".join(excerpt.text for excerpt in prompt.excerpts)),
            input_truncated=prompt.truncated,
            num_input_tokens=len(prompt.ids),
            bundle_id=self._bundle_id,
            min_confidence=options.min_confidence,
            # The weights were fitted on questions with passages, and say nothing of a whole prompt.
            weights=self.contract.confidence.weights if len(prompt.excerpts) > 1 else [],
            relevance=list(prompt.relevance),
            choice=Choice(0, None, "no_answer", prompt.refusal, True) if prompt.refusal else None,
        )

    def _named(self, marks: Iterable[str]) -> dict[int, str]:
        text = "\0".join(marks)
        return {token: name for token, name in self._special.items() if name in text and name != "<unk>"}
