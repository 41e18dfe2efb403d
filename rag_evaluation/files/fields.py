"""A row's passages, answers and gold passages, from the shapes in which data sets keep them."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rag_evaluation.files.columns import SYNONYMS, Located, plain_name
from rag_evaluation.files.list_cells import parse_cell
from rag_evaluation.files.records import Record, RowError

# Of SQuAD's answers, Haystack's and LangChain's documents, HotpotQA, MS MARCO and MuSiQue.
_TEXT_KEYS = ("text", "content", "pagecontent", "sentences", "passagetext", "paragraphtext")
_GOLD_KEYS = ("isgold", "hasanswer", "isselected", "issupporting")
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")


@dataclass(frozen=True, slots=True)
class _Passage:
    text: str
    title: str = ""
    is_gold: bool | None = None


def context_and_gold(
    record: Record, located: Located
) -> tuple[tuple[str, ...] | None, tuple[int, ...] | None]:
    """Texts stay untouched but for a title, since `source` counts passages and characters."""
    columns = list(_columns(record, located, "context"))
    if not columns:
        return (() if record.is_cells and "context" in located else None), None
    passages = [passage for name, value in columns for passage in _passages(value, name)]
    gold = None
    for name, value in _columns(record, located, "gold"):
        gold = _gold(value, passages)
        is_words = name == "gold" and not gold and re.search(r"[^\W\d]|\d{3}", str(value))
        if is_words and [plain_name(record.names[n]) for n in located.get("answers", ())] == ["answer"]:
            raise RowError(
                "'gold' names no passage, so it may be the true answer, and 'answer' some system's. "
                "Pass --column answers=gold, or --column gold= to pass it over."
            )
    if gold is None and any(passage.is_gold is not None for passage in passages):
        gold = tuple(n for n, passage in enumerate(passages) if passage.is_gold)
    return tuple(passage.text for passage in passages), gold


def answers(record: Record, located: Located) -> tuple[str, ...] | None:
    """None for a row with no label. An empty list says that there is no answer."""
    for name, flag in _columns(record, located, "unanswerable"):
        if str(flag).lower() in (_NO if name in ("answerable", "isanswerable") else _YES):
            return ()
    columns = list(_columns(record, located, "answers"))
    texts = [_text(text, "answers") for _, value in columns for text in _answers(value)]
    return tuple(filter(None, map(str.strip, texts))) or (() if columns and not texts else None)


def texts(record: Record, located: Located, field: str) -> tuple[str, ...]:
    """Of a column that only describes the row. Data sets keep other shapes under these names too."""
    items = [item for _, value in _columns(record, located, field) for item in _items(value)]
    plain = (_text(item, "answers").strip() for item in items if not isinstance(item, dict | list | tuple))
    return tuple(filter(None, plain))


def _columns(record: Record, located: Located, field: str) -> Iterator[tuple[str, Any]]:
    """The plain name and the value of each of the field's columns that this row fills."""
    positions = located.get(field, [])
    for position in positions:
        name, value = plain_name(record.names[position]), record.values[position]
        if value is None or (record.is_cells and not value):
            if value is None and re.search(r"\d$", name):  # context_2 keeps its place, for `source`
                yield name, ""
            continue
        # JSON and Parquet have lists of their own, but one that went through a table comes out as text.
        if isinstance(value, str) and (record.is_cells or name.endswith("s")):
            parsed = parse_cell(value)
            is_prose = isinstance(parsed, dict) and field != "gold" and not _holds_texts(parsed, field)
            value = value if is_prose else parsed
        yield name, value


def _holds_texts(value: dict[Any, Any], field: str) -> bool:
    """Tells an exported object from a passage that happens to be a JSON document."""
    inner = _get(value, *_TEXT_KEYS, *("aliases",) * (field == "answers"))
    return isinstance(inner, list) or (inner is not None and next(iter(value)) == "text")


def _get(item: dict[Any, Any], *names: str) -> Any:
    return next((value for key, value in item.items() if plain_name(str(key)) in names), None)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _answers(value: Any) -> Iterator[Any]:
    for item in _items(value):
        if isinstance(item, dict) and (aliases := _get(item, "aliases")) is not None:  # TriviaQA
            yield from filter(None, [_get(item, "value"), *_items(aliases)])
        elif isinstance(item, dict) and any(plain_name(str(key)) in _TEXT_KEYS for key in item):
            yield from _items(_get(item, *_TEXT_KEYS))
        else:
            yield item


def _passages(value: Any, column: str) -> Iterator[_Passage]:
    is_gold = column == "positivectxs" if column.endswith(("positivectxs", "negativectxs")) else None
    for item in _items(value):
        if isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[1], list | tuple):
            item = {"title": item[0], "sentences": list(item[1])}  # HotpotQA's own shape
        if not isinstance(item, dict) or not any(plain_name(str(key)) in _TEXT_KEYS for key in item):
            yield _Passage(_text(item, "context"), is_gold=is_gold)
            continue
        for one in _one_each(item):
            inner, title = _get(one, *_TEXT_KEYS), str(_get(one, "title") or "").strip()
            text = _joined(inner) if isinstance(inner, list) else _text(inner, "context")
            # Under an everyday name the text stands alone, as stored digests and `source` expect.
            if title and (isinstance(inner, list) or column.rstrip("0123456789") not in SYNONYMS["context"]):
                text = f"{title}: {text}"
            flag = next((found for key in _GOLD_KEYS if (found := _get(one, key)) is not None), None)
            marked = None if flag is None else str(flag).lower() in _YES
            yield _Passage(text, title, marked if is_gold is None else is_gold)


def _one_each(item: dict[Any, Any]) -> list[dict[Any, Any]]:
    """Hugging Face keeps a list of objects as an object of lists."""
    inner = _get(item, *_TEXT_KEYS)
    is_one = _get(item, "sentences") is inner and not isinstance(_get(item, "title"), list)
    if is_one or not isinstance(inner, list):
        return [item]
    lists = {
        key: value for key, value in item.items() if isinstance(value, list) and len(value) == len(inner)
    }
    return [{key: values[n] for key, values in lists.items()} for n in range(len(inner))]


def _joined(sentences: list[Any]) -> str:
    """HotpotQA's sentences bring their own spaces; some copies of it have lost them."""
    texts = [_text(sentence, "context") for sentence in sentences]
    return "".join(f" {text}" if n and text[:1].strip() else text for n, text in enumerate(texts))


def _gold(value: Any, passages: list[_Passage]) -> tuple[int, ...] | None:
    """From indices, HotpotQA's supporting facts, or the gold passages' own texts. None from anything else."""
    if isinstance(value, dict):
        value = [[title] for title in _items(_get(value, "title"))]
    elif isinstance(value, str) and re.fullmatch(r"\[[\d,\s]*\]", value):
        value = re.findall(r"\d+", value)
    gold: set[int] = set()
    for item in _items(value):
        if isinstance(item, list | tuple | dict):
            title = _get(item, "title") if isinstance(item, dict) else next(iter(item), "")
            gold.update(n for n, passage in enumerate(passages) if passage.title == str(title).strip())
        elif (index := re.fullmatch(r"([0-9]{1,9})(?:\.0)?", str(item))) and int(index[1]) < len(passages):
            gold.add(int(index[1]))
        elif same := [n for n, passage in enumerate(passages) if passage.text.strip() == str(item).strip()]:
            gold.update(same)
        elif not gold and len(_items(value)) == 1:
            return None
    return tuple(sorted(gold))


def _text(value: Any, field: str) -> str:
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, Decimal | float) and value != value:  # pandas' NaN, for a missing value
        return ""
    if field == "answers" and isinstance(value, int | float | Decimal | datetime.date):
        return str(value).removesuffix(".0" if isinstance(value, float) else "")
    raise RowError(f"{field} holds {kind_of(value)}; write text, or a list of texts.")


def kind_of(value: Any) -> str:
    if isinstance(value, dict):
        return "an object with no 'text'"
    return "a list" if isinstance(value, list) else str(value)[:40]
