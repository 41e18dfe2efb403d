"""How long a legal but repetitive request delays a small one: a seeded search, through `serve`."""

import argparse
import json
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from benchmarks.http_load import Connection, request_body
from benchmarks.served import Served
from benchmarks.workload import built_repository, cpu_name

QUESTION = "When did it open?"
_PIECES = (
    *(
        "open",
        "open ",
        "It opened in 1887. ",
        "1887",
        "no",
        "No. ",
        "a",
        "1",
        "1.",
        "Answer: ",
        "[1]",
        "。",
        "北",
    ),
    *(
        " ",
        "\n",
        "\n\n",
        "\t",
        "-\n",
        "\xad",
        "\u200b",
        "\u0301",
        "ﬁ",
        "ő",
        "🙂",
        "\u200d",
        ".",
        "|",
        "<",
        "\x00",
    ),
)
_ROW_BYTES = 4_000_000  # a little under the default limit

Case = tuple[str, list[str]]  # a description, and the passages


def repetitive(seed: int, count: int, largest: int = _ROW_BYTES) -> Iterator[Case]:
    """A short unit, with runs in it, repeated and cut into passages."""
    yield "'open', 1190 spaces, 'open\\n'", [("open" + " " * 1190 + "open\n") * 250]
    rng = random.Random(seed)
    for _ in range(count):
        runs = [
            (rng.choice(_PIECES), rng.choice([1, 1, 3, 40, 1190, 50_000])) for _ in range(rng.randint(1, 3))
        ]
        unit = "".join(piece * times for piece, times in runs) + rng.choice(["", "open", " 1887 "])
        size, parts = rng.choice([largest // 100, largest // 10, largest]), rng.choice([1, 1, 20, 2000])
        text = (unit * (size // len(unit) + 1)).encode()[: size // parts].decode(errors="ignore")
        yield f"{runs!a}, {size:,} bytes in {parts}", [text] * parts


def structured(size: int = _ROW_BYTES) -> Iterator[Case]:
    """Markdown and HTML, which only a contract that reads structure takes apart."""
    nest = "".join(f"{'  ' * depth}- It opened in part {depth}\n" for depth in range(40))
    for name, head, unit in (
        ("A table", "| Mill | Opened |\n|---|---|\n", "| Mill {} | 1887 |\n"),
        ("An HTML table", "<table><tr><th>Mill<th>Opened\n", "<tr><td>Mill {}<td>1887\n"),
        ("Nested lists", "# Mills\n\n", "- Mill {}\n" + nest),
    ):
        text = head + "".join(map(unit.format, range(size // len(unit))))
        yield f"{name} of {size:,} bytes", [text[:size]]


def _delay(served: Served, load: bytes, small: bytes) -> tuple[float, float]:
    """The load's seconds, and the slowest of the small requests that were sent beside it."""
    with (
        closing(Connection(served)) as first,
        closing(Connection(served)) as second,
        ThreadPoolExecutor() as pool,
    ):
        large = pool.submit(first.ask, load)
        waits = [second.ask(small)[0]]
        while not large.done():
            waits.append(second.ask(small)[0])
        return large.result()[0], max(waits)


def _rows(passages: list[str], count: int) -> bytes:
    body = json.loads(request_body(QUESTION, passages))
    for tensor in body["inputs"]:
        tensor["shape"][0], tensor["data"] = count, tensor["data"] * count
    return json.dumps(body, ensure_ascii=False).encode()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", type=Path, help="by default, flan-t5-small is built")
    parser.add_argument("--cases", type=int, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    small, prose = request_body(QUESTION, ["It opened in 1887."]), "The mill opened early, and shut late. "
    with Served(options.repository or built_repository("google/flan-t5-small")) as served:
        found = [
            (*_delay(served, _rows(p, 1), small), name) for name, p in repetitive(options.seed, options.cases)
        ]
        marked_up = [(*_delay(served, _rows(p, 1), small), name) for name, p in structured()]
        print(f"{cpu_name()}\n\n| Load | Its seconds | Slowest bystander |\n|---|---|---|")
        medium = request_body(QUESTION, [prose * (85_000 // len(prose))])
        behind = _delay(served, _rows([prose * (_ROW_BYTES // len(prose))], 8), medium)
        worst = [*sorted(found[1:], key=lambda row: -row[1])[:3], max(found)]
        worst += [*marked_up, (*behind, "8 rows of 4 MB, beside one of 85 kB")]
        for seconds, wait, name in (found[0], *worst):
            print(f"| {name} | {seconds:.2f} | {wait:.2f} |")


if __name__ == "__main__":
    main()
