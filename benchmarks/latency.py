"""One client's latency on servers that are already running, such as a CPU bundle's and a GPU's.

python -m benchmarks.latency URL [URL...] [--questions FILE] [--rows N]
"""

import argparse
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from rag_evaluation.question_sets import default_questions
from rag_evaluation.questions import read_questions
from rag_pipeline.client import Client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("urls", nargs="+", metavar="URL", help="the first is the peer of the others")
    parser.add_argument("--questions", type=Path, metavar="FILE", help="instead of the built-in ones")
    parser.add_argument("--rows", type=int, metavar="N", help="ask only the first N")
    args = parser.parse_args()
    urls = args.urls
    questions = (read_questions(args.questions) if args.questions else default_questions("evaluation"))[
        : args.rows
    ]
    milliseconds: list[list[float]] = [[] for _ in urls]
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(url)) for url in urls]
        for client in clients:  # plans run their golden check before the first answer
            client.ask(questions[0].question, questions[0].context)
        for question in questions:  # in turns, so that a busy moment costs each server alike
            for client, times in zip(clients, milliseconds, strict=True):
                start = time.perf_counter()
                client.ask(question.question, question.context)
                times.append(1000 * (time.perf_counter() - start))
    print("| Server | Median, ms | 95th percentile, ms | Median over the first's |\n|---|---|---|---|")
    for url, times in zip(urls, milliseconds, strict=True):
        median, slow = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"| {url} | {median:.1f} | {slow:.1f} | {median / statistics.median(milliseconds[0]):.2f} |")


if __name__ == "__main__":
    main()
