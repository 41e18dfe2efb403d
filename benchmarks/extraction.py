"""The extractor's accuracy and speed, beside a regular expression and Haystack's AnswerBuilder.

    python -m benchmarks.extraction generations.jsonl --cases extraction-cases.jsonl [--scaling [SIZE]]

With --harnesses, also Math-Verify and lm-evaluation-harness, which benchmarks/peers/install.sh installs.
Times are CPU time, the best of several passes.
"""

import argparse
import json
import logging
import os
import re
import time
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from statistics import fmean
from typing import Any

from extractor import Contract, StreamExtractor, extract

Row = dict[str, Any]
Reply = tuple[str | None, bool]  # the answer, and whether the system vouches for it

# Texts that make a careless scanner look at the same characters again and again: a start, and what repeats.
HOSTILE = {
    "prose, then a delimiter": ("", "It was a fine day for all of that. "),
    "one long answer": ("Answer: ", "It was a fine day for all of that. "),
    "delimiters": ("", "Answer: "),
    "answers": ("", "Answer: x\n"),
    "half a delimiter": ("", "Answe"),
    "half a stop": ("Answer: x", "END_OF_TUR"),
    "white space": ("Answer: x", " \n"),
    "open brackets": ("", "\\boxed{"),
    "open tags": ("", "<answer><think>"),
    "escapes": ('"answer": "', "\\n"),
    "Markdown": ("Answer: ", "*"),
    "citation markers": ("Answer: Oslo", " [1]"),
    "indexes": ("Answer: ", "a[1]"),
    "boxes": ("", "\\boxed{1}, "),
    "private-use marks": ("Answer: Oslo", "\ue200cite\ue202"),
    "labels in LaTeX": ("", "$$\\text{Answer: "),
    "reasons": ("Answer: Oslo", ", as the - a "),
    "refusals": ("", "Answer: I'm sorry, but the context "),
    "reasoning": ("", "[THINK]a[/THINK]assistantfinal"),
}


def is_right(expected: str | None, reply: Reply) -> bool:
    answer, is_ok = reply
    if expected is None:
        return not is_ok
    if answer is None:
        return False
    expected, answer = (" ".join(text.casefold().split()).strip(" .*$`\"'()") for text in (expected, answer))
    is_option = re.fullmatch("[a-z]", expected) and re.match(rf"{expected}[).:]", answer)
    return answer == expected or bool(is_option)


def is_held_out(row: Row) -> bool:
    """The half of the rows that nobody read while writing the rules. Keep it so."""
    return zlib.crc32(row["id"].encode()) % 2 == 1


@cache
def _contract(delimiters: tuple[str, ...], stop: tuple[str, ...]) -> Contract:
    return Contract(delimiters, stop) if delimiters else Contract(stop=stop)


def _text(row: Row) -> str:
    if "chunks_hex" in row:
        return bytes.fromhex("".join(row["chunks_hex"])).decode()
    return "".join(row.get("chunks", [row.get("text")]))


def ours(row: Row) -> Reply:
    contract = _contract(tuple(row["delimiters"]), tuple(row.get("stop", ())))
    result = extract(_text(row), contract, row.get("prompt"), row.get("finish_reason", "stop"))
    return result.answer, result.status == "ok"


@cache
def _pattern(delimiter: str) -> str:
    """What a careful person would write for this delimiter. It takes the last one."""
    value = {"<answer>": r"(?s:(.*?))\s*</answer>", "Finish[": r"(.*)\]", '"answer":': r'"?([^"\n]*)'}
    opener = re.escape(delimiter) if delimiter else r"answer(?: is|:)"
    return rf"(?i)\A(?s:.*){opener}:?\s*" + value.get(delimiter, "(.+)")


def _row_pattern(row: Row) -> str:
    return _pattern(row["delimiters"][0] if row["delimiters"] else "")


def regular_expression(row: Row) -> Reply:
    found = re.search(_row_pattern(row), _text(row))
    return (found[1], True) if found else (None, False)


@cache
def _answer_builder() -> Any:
    os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
    from haystack.components.builders import AnswerBuilder

    logging.getLogger("haystack").setLevel(logging.ERROR)
    return AnswerBuilder()


def haystack(row: Row) -> Reply:
    built = _answer_builder().run(query="", replies=[_text(row)], pattern=_row_pattern(row))
    answer = built["answers"][0].data
    return answer or None, bool(answer)


SYSTEMS = {"extractor": ours, "regular expression": regular_expression, "Haystack AnswerBuilder": haystack}


def accuracy(system: Callable[[Row], Reply], rows: Sequence[Row]) -> dict[str, tuple[int, int]]:
    """How many are right, out of how many: by label, and among the replies vouched for."""
    groups: dict[str, list[bool]] = {"rule-labelled": [], "model-labelled": [], "ok": []}
    for row in rows:
        reply = system(row)
        for group in (row["label"], "ok")[: 1 + reply[1]]:
            groups[group].append(is_right(row["expected"], reply))
    return {group: (sum(marks), len(marks)) for group, marks in groups.items()}


def _passes_case(system: Callable[[Row], Reply], case: Row) -> bool:
    answer, is_ok = system(case)
    if case["expected"] is None:
        return not is_ok
    return answer == case["expected"] and is_ok == (case.get("status", "ok") == "ok")


def _cpu_seconds(work: Callable[..., object], *arguments: object, passes: int) -> float:
    times = []
    for _ in range(passes):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def _report(rows: list[Row], cases: list[Row]) -> None:
    kilobytes = sum(len(row["text"].encode()) for row in rows) / 1000
    held_out = list(filter(is_held_out, rows))
    print("| | Rule-labelled | Model-labelled | Right when `ok` | Fault cases | µs a kB |\n|-|-|-|-|-|-|")
    for name, system in SYSTEMS.items():
        shares = [f"{right / max(1, total):.1%}" for right, total in accuracy(system, rows).values()]
        passed = f"{sum(_passes_case(system, case) for case in cases)} of {len(cases)}"
        seconds = _cpu_seconds(lambda run: [run(row) for row in rows], system, passes=7)
        print(f"| {name} | {' | '.join(shares)} | {passed} | {seconds * 1e6 / kilobytes:.0f} |")
    shares = [f"{right / max(1, total):.1%}" for right, total in accuracy(ours, held_out).values()]
    print(f"| extractor, held-out half | {' | '.join(shares)} | | |")


def _report_harnesses(rows: list[Row]) -> None:
    from benchmarks.peers.harnesses import peers

    print("\n| Peer | Rows | Peer right | Extractor right |\n|-|-|-|-|")
    for name, is_for, read in peers():
        chosen = list(filter(is_for, rows))
        theirs = fmean(read(row) for row in chosen)
        own = fmean(is_right(row["expected"], ours(row)) for row in chosen)
        print(f"| {name} | {len(chosen)} | {theirs:.1%} | {own:.1%} |")


def _stream(text: str, contract: Contract) -> None:
    stream = StreamExtractor(contract)
    for character in text:
        stream.feed(character)
    stream.finish()


def _report_scaling(largest: int) -> None:
    """Time is linear where a row's figures are level."""
    sizes = largest // 100, largest
    first, last = (Contract(stop=["END_OF_TURN"], pick=pick) for pick in ("first", "last"))
    print(f"\nµs a kB at {sizes[0]:,} and {sizes[1]:,} characters")
    print("| Text | Whole | One character a chunk |\n|-|-|-|")
    for name, (start, unit) in HOSTILE.items():
        cells = []
        for work, contract in ((extract, last), (_stream, first)):
            work(start + unit * 100, contract)  # compiles the patterns
            texts = [start + unit * (size // len(unit)) + "\nAnswer: 42" for size in sizes]
            rates = (_cpu_seconds(work, text, contract, passes=1) * 1e9 / len(text) for text in texts)
            cells.append(", ".join(f"{rate:,.0f}" for rate in rates))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _read(path: Path | None) -> list[Row]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()] if path else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "generations", type=Path, nargs="?", help="rows of id, text, delimiters, expected, label"
    )
    parser.add_argument("--cases", type=Path, help="small inputs, each with its exact result")
    parser.add_argument("--harnesses", action="store_true", help="also run two evaluation harnesses")
    parser.add_argument(
        "--scaling",
        type=int,
        nargs="?",
        const=10_000_000,
        metavar="SIZE",
        help="also time hostile texts this long",
    )
    arguments = parser.parse_args()
    if not arguments.generations and not arguments.scaling:
        parser.error("name a file of generations, or ask for --scaling")
    if arguments.generations:
        _report(_read(arguments.generations), _read(arguments.cases))
    if arguments.harnesses:
        _report_harnesses(_read(arguments.generations))
    if arguments.scaling:
        _report_scaling(arguments.scaling)


if __name__ == "__main__":
    main()
