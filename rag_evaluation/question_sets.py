"""The questions that a build calibrates on and is judged by: the user's, or the project's own."""

import tomllib
from collections.abc import Sequence
from dataclasses import replace
from importlib import resources
from pathlib import Path

from rag_evaluation.questions import Question, ReadOptions, read_questions
from rag_generator.answering.sentences import sentences
from rag_generator.errors import BadInputError
from rag_generator.hashing import hash_json
from rag_generator.reading.prompt import PromptBuilder

_RETRIEVED_EVERY = 10


def load_questions(path: Path | None, default: str, options: ReadOptions | None = None) -> list[Question]:
    return default_questions(default) if path is None else read_questions(path, options)


def default_questions(name: str) -> list[Question]:
    """The set `calibration` or `evaluation`. Every tenth question has several passages, as if retrieved."""
    text = (resources.files("rag_evaluation") / "sets" / f"{name}.toml").read_text(encoding="utf-8")
    passages = tomllib.loads(text)["passage"]
    questions: list[Question] = []
    for index, passage in enumerate(passages):
        for question, *answers in passage["questions"]:
            turn, place = divmod(len(questions) + 1, _RETRIEVED_EVERY)
            others = 1 + turn % 5 if place == 0 else 0
            context = [passages[index - 1 - back]["text"] for back in range(others)]
            context.insert(turn % (others + 1), passage["text"])
            number = f"{name}-{len(questions) + 1}"
            questions.append(Question(number, question, tuple(context), tuple(answers) or None))
    return questions


def without_answers(questions: Sequence[Question]) -> list[Question]:
    """An unanswerable twin of every second question: its passages have lost the sentences that answer it."""
    twins = []
    for question in questions[::2]:
        answers = [answer.casefold() for answer in question.answers or ()]
        context = tuple(
            " ".join(one for one in said if not any(answer in one.casefold() for answer in answers))
            for text in question.context or ()
            if (said := [text[first:past] for first, past in sentences(text, 0, len(text))])
        )
        if context != question.context and any(context):
            twins.append(replace(question, id=f"{question.id}-miss", context=context, answers=()))
    return twins


def fingerprint(question: Question) -> str:
    """Tells that two rows ask the same thing, without keeping anybody's text in a bundle."""
    texts = [question.question, *sorted(question.context or ())]
    return hash_json([" ".join(text.casefold().split()) for text in texts])[:16]


def digest(questions: Sequence[Question], with_answers: bool) -> str:
    """Of the content alone: not of the file's format, the rows' ids or their order."""
    return hash_json(sorted(hash_json(_content(question, with_answers)) for question in questions))


def _content(question: Question, with_answers: bool) -> list[object]:
    """A row with none of the optional columns has the digest that stored bundles and caches record."""
    labels = (question.answer_items, question.kind, question.evidence) if with_answers else ()
    optional = [question.titles, *labels]
    answers = question.answers if with_answers else None
    return [question.question, question.context, answers, *(optional if any(optional) else ())]


def askable(
    questions: Sequence[Question], builder: PromptBuilder, path: Path | None, flag: str
) -> dict[Question, list[int]]:
    """Each question's prompt, but for those that the pipeline answers without asking the model.

    A user's question that is too long for the contract is an error. A default one is left out.
    """
    prompts = {}
    for question in questions:
        try:
            if ids := builder.build(question.question, question.context).ids.tolist():
                prompts[question] = ids
        except BadInputError as error:
            if path is not None:
                raise BadInputError(f"{question.place} does not fit the contract: {error}") from None
    if not prompts:
        which = f"the questions in {path}" if path else "the default questions"
        raise BadInputError(
            f"The model would be asked none of {which}: "
            "their passages are empty, its tokenizer lacks their letters, or the contract's template leaves "
            f"them no room. Give {flag} questions that it can read."
        )
    return prompts
