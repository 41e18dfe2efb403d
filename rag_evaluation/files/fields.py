"""A row's passages, their titles and its answers, from the shapes in which data sets keep them."""

import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from rag_evaluation.files.columns import Located, plain_name
from rag_evaluation.files.list_cells import parse_cell
from rag_evaluation.files.raw_rows import RawRow, RowError

# Of SQuAD's answers, Haystack's and LangChain's documents, HotpotQA, MS MARCO, MuSiQue and TriviaQA.
_TEXT_KEYS = ("text", "content", "pagecontent", "sentences", "passagetext", "paragraphtext", "wikicontext",
              "searchcontext")  # fmt: skip
_GOLD_KEYS = ("isgold", "hasanswer", "isselected", "issupporting")
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_NO_ANSWER = "no answer present"  # MS MARCO's label


@dataclass(frozen=True, slots=True)
class _Passage:
    text: str
    title: str = ""
    is_gold: bool | None = None
    is_titled: bool = False  # `text` starts with the title


@dataclass(frozen=True, slots=True)
class Passages:
    texts: tuple[str, ...]
    titles: tuple[str, ...] | None
    gold: tuple[int, ...] | None


def passages(raw: RawRow, located: Located) -> Passages | None:
    """None where the row fills no such column. Texts stay untouched, since `source` counts in them."""
    columns = list(_columns(raw, located, "context"))
    if not columns:
        return None
    found = [passage for name, value in columns for passage in _passages(value, name)]
    gold = None
    for name, value in _columns(raw, located, "gold"):
        gold = _gold(value, found)
        is_words = name == "gold" and not gold and re.search(r"[^\W\d]|\d{3}", str(value))
        if is_words and [plain_name(raw.names[n]) for n in located.get("answers", ())] == ["answer"]:
            raise RowError(
                "'gold' names no passage, so it may be the true answer, and 'answer' some system's. "
                "Pass --column answers=gold, or --column gold= to pass it over."
            )
    if gold is None and any(passage.is_gold is not None for passage in found):
        gold = tuple(n for n, passage in enumerate(found) if passage.is_gold)
    return Passages(tuple(passage.text for passage in found), _titles(raw, located, found), gold)


def answers(raw: RawRow, located: Located) -> tuple[str, ...] | None:
    """None for a row with no label. An empty list says that there is no answer."""
    for name, flag in _columns(raw, located, "unanswerable"):
        if str(flag).lower() in (_NO if name in ("answerable", "isanswerable") else _YES):
            return ()
    columns = list(_columns(raw, located, "answers"))
    given = [_text(text, "answers").strip() for _, value in columns for text in _answers(value)]
    given = [text for text in given if text.casefold().rstrip(".") != _NO_ANSWER]
    found = (*filter(None, given), *texts(raw, located, "answer_aliases"))
    return found or (() if columns and not given else None)


def texts(raw: RawRow, located: Located, field: str) -> tuple[str, ...]:
    """Of a column that only describes the row. Data sets keep other shapes under these names too."""
    items = [item for _, value in _columns(raw, located, field) for item in _items(value)]
    plain = (_text(item, "answers").strip() for item in items if not isinstance(item, dict | list | tuple))
    return tuple(filter(None, plain))


def _titles(raw: RawRow, located: Located, found: list[_Passage]) -> tuple[str, ...] | None:
    """From their column, else from the passages' own objects."""
    given = [_text(item, "titles") for _, value in _columns(raw, located, "titles") for item in _items(value)]
    if given and len(given) != len(found):
        raise RowError(
            f"it has {len(given)} titles for {len(found)} passages; give one each, "
            "or pass --column titles= to pass them over."
        )
    titles = given or [passage.title * (not passage.is_titled) for passage in found]
    return tuple(map(str.strip, titles)) if any(map(str.strip, titles)) else None


def _columns(raw: RawRow, located: Located, field: str) -> Iterator[tuple[str, Any]]:
    """The plain name and the value of each of the field's columns that this row fills."""
    positions = located.get(field, [])
    for position in positions:
        name, value = plain_name(raw.names[position]), raw.values[position]
        if value is None or (raw.is_cells and not value):
            if value is None and re.search(r"\d$", name):  # context_2 keeps its place, for `source`
                yield name, ""
            continue
        # JSON and Parquet have lists of their own, but one that went through a table comes out as text.
        if isinstance(value, str) and (raw.is_cells or name.endswith("s")):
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
            inner, about = _get(one, *_TEXT_KEYS), _get(one, "meta", "metadata")
            title = str(
                _get(one, "title") or (isinstance(about, dict) and _get(about, "title")) or ""
            ).strip()
            text = _joined(inner) if isinstance(inner, list) else _text(inner, "context")
            # DPR's and HotpotQA's answers are often a title, which can be cited only as part of the text.
            is_titled = bool(title) and (isinstance(inner, list) or column.endswith("ctxs"))
            text = f"{title}: {text}" if is_titled else text
            flag = next((found for key in _GOLD_KEYS if (found := _get(one, key)) is not None), None)
            marked = None if flag is None else str(flag).lower() in _YES
            yield _Passage(text, title, marked if is_gold is None else is_gold, is_titled)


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
    if field == "answers" and isinstance(value, bool):
        return "yes" if value else "no"
    if field != "context" and isinstance(value, int | float | Decimal | datetime.date):
        return str(value).removesuffix(".0" if isinstance(value, float) else "")
    raise RowError(f"{field} holds {kind_of(value)}; write text, or a list of texts.")


def kind_of(value: Any) -> str:
    if isinstance(value, dict):
        return "an object with no 'text'"
    return "a list" if isinstance(value, list) else str(value)[:40]
