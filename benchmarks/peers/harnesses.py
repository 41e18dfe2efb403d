"""The answer extraction of two evaluation harnesses, each on the kind of rows that it was made for."""

import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import yaml

from benchmarks.extraction import Row, is_right

PACKAGES = Path(__file__).parents[1] / "results" / "packages"
# A source of rows -> the task whose filter reads them, and that filter's name.
TASKS = {
    "bbh": ("bbh/cot_fewshot/_cot_fewshot_template_yaml", "get-answer"),
    "mmlu-pro": ("mmlu_pro/_default_template_yaml", "custom-extract"),
    "gsm8k": ("gsm8k/gsm8k-cot.yaml", "flexible-extract"),
}

Judge = Callable[[Row], bool]


def peers() -> Iterator[tuple[str, Judge, Judge]]:
    """A name, which rows it is for, and whether it reads one rightly."""
    sys.path.insert(0, str(PACKAGES))
    yield "Math-Verify, numbers of GSM8K and TheoremQA", _is_number, _math_verify
    for source, (task, name) in TASKS.items():
        yield f"lm-evaluation-harness, {source}", _from(source), _task_filter(task, name)


def _from(source: str) -> Judge:
    return lambda row: row["id"].startswith(source) and row["expected"] is not None


def _is_number(row: Row) -> bool:
    is_number = re.fullmatch(r"-?[\d,]*\.?\d+(/\d+)?", row["expected"] or "")
    return row["id"].startswith(("gsm8k", "theoremqa")) and bool(is_number)


def _math_verify(row: Row) -> bool:
    """Judged by its own comparison, which accepts any equal value."""
    from math_verify import parse, verify

    return bool(verify(parse(row["expected"]), parse(row["text"])))


def _task_filter(task: str, name: str) -> Judge:
    from lm_eval.filters.extraction import RegexFilter

    config = yaml.load((PACKAGES / "lm_eval" / "tasks" / task).read_bytes(), yaml.BaseLoader)
    step = next(entry for entry in config["filter_list"] if entry["name"] == name)["filter"][0]
    reader = RegexFilter(step["regex_pattern"], int(step.get("group_select", 0)))
    stops = "|".join(map(re.escape, config["generation_kwargs"]["until"]))

    def judge(row: Row) -> bool:
        # The harness would have stopped generating at a stop, so the better reading counts.
        (answers,) = reader.apply([[row["text"], re.split(stops, row["text"].lstrip())[0]]], [{}])
        expected = row["expected"].replace(",", "")
        return any(is_right(expected, (answer.replace(",", ""), True)) for answer in answers)

    return judge
