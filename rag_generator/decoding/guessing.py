"""Most answers are quotations, so the prompt suggests an answer's next tokens for one step to check.

A guess decides only how many steps an answer takes. A token's logits are the same, guessed or not.
"""

from collections.abc import Sequence

import numpy as np

from rag_generator.engines.interface import TokenIds

# A step of few rows waits for the weights to come from memory, so up to this many cost little more than one.
CHEAP_ROWS = 6
_LONGEST_MATCH = 4


def guess(prompt: TokenIds, written: Sequence[int], count: int) -> TokenIds:
    """Up to `count` tokens that follow the place in `prompt` which best matches the end of `written`."""
    if not written or count < 1:
        return prompt[:0]
    places = np.flatnonzero(prompt[:-1] == written[-1])
    for back in range(1, min(len(written), _LONGEST_MATCH)):
        longer = places[(places >= back) & (prompt[np.maximum(places - back, 0)] == written[-1 - back])]
        if not len(longer):
            break
        places = longer
    return prompt[places[0] + 1 :][:count] if len(places) else prompt[:0]
