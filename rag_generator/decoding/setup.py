"""What all the jobs of one bundle share."""

import json
import re
from collections.abc import Iterable

from rag_generator.bundle.contract import BundleContract
from rag_generator.bundle.tokenizer import Tokenizer
from rag_generator.decoding.generation import Choice, Generation
from rag_generator.decoding.options import RowOptions
from rag_generator.decoding.verdict import Verdicts
from rag_generator.engines.interface import ModelShape
from rag_generator.reading.prompt import Prompt

_T5_OWN = re.compile(r"<pad>|</s>|<unk>|<extra_id_\d+>")


class Setup:
    def __init__(
        self, shape: ModelShape, tokenizer: Tokenizer, contract: BundleContract, bundle_id: str
    ) -> None:
        self.shape, self.tokenizer, self.contract = shape, tokenizer, contract
        word = contract.confidence.refusal
        spellings = (word, word.capitalize()) if contract.confidence.bars_capital else (word,)
        self.refusals = [ids for spelt in dict.fromkeys(spellings) if (ids := tokenizer.encode(spelt))]
        refusals = (word, contract.confidence.yes_no_refusal)
        self.verdicts = Verdicts(tokenizer, refusals) if contract.prompt.yes_no_template else None
        self._bundle_id = bundle_id
        self._extraction = contract.to_dict()["extraction"]
        self._special = {token: tokenizer.name(token) for token in tokenizer.special_ids}
        self.added_ids = {token for token, name in self._special.items() if not _T5_OWN.fullmatch(name)}
        lists = (value for value in self._extraction.values() if isinstance(value, list))
        self._spoken = self._named(mark for marks in lists for mark in marks if isinstance(mark, str))

    def spoken_tokens(self, stop_words: tuple[str, ...]) -> dict[int, str]:
        """The special tokens that an abstention, a delimiter or a stop names. The others add no text."""
        return self._spoken | self._named(stop_words) if stop_words else self._spoken

    def generation(self, prompt: Prompt, options: RowOptions) -> Generation:
        return Generation(
            extraction=json.dumps(self._extraction | {"stop": options.stop_words}),
            min_score=self.contract.acceptance.min_score,
            prompt=prompt.text,
            excerpts=list(prompt.excerpts),
            readings=self.tokenizer.readings("\n".join(excerpt.headed for excerpt in prompt.excerpts)),
            input_truncated=prompt.truncated,
            num_input_tokens=len(prompt.ids),
            bundle_id=self._bundle_id,
            min_confidence=options.min_confidence,
            # The weights were fitted on questions with passages, and say nothing of a whole prompt.
            weights=self.contract.confidence.weights_by_type if len(prompt.excerpts) > 1 else {},
            answer_type=prompt.asked.answer_type,
            wants_steps=prompt.asked.wants_steps,
            has_answer_types=self.contract.generation.answer_types,
            may_run_on=options.has_usual_length,
            requires_support=self.contract.acceptance.require_support,
            relevance=list(prompt.relevance),
            wholes=list(prompt.wholes),
            choice=Choice(0, None, "no_answer", prompt.refusal, True) if prompt.refusal else None,
        )

    def _named(self, marks: Iterable[str]) -> dict[int, str]:
        text = "\0".join(marks)
        return {token: name for token, name in self._special.items() if name in text and name != "<unk>"}
