"""Writes the clean form of a question file."""

import json


def write_questions(path, questions):
    """Each is a dict, written as it is, or a `Question`."""
    path.write_text("".join(json.dumps(_row(question)) + "\n" for question in questions), encoding="utf-8")
    return path


def _row(question):
    if isinstance(question, dict):
        return question
    fields = {name: getattr(question, name) for name in ("question", "context", "answers")}
    return {name: value for name, value in fields.items() if value is not None}
