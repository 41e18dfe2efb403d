"""What the stock RAG flows lose by writing the passages into a prompt, beside sending `documents`.

    python -m benchmarks.prompts nq.jsonl --repository DIR

Each flow's request is recorded, and read as /v1 reads it. Where that gives the row's own question and
passages, the answer has the same bits, so the model is asked only for the other rows.
"""

import argparse
import contextlib
import json
import os
import threading
from collections.abc import Iterator
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any

from rag_evaluation.scoring import token_f1
from rag_pipeline import Reader
from rag_pipeline.front.openai.requests import read_request

Asked = tuple[str, tuple[str, ...] | None, tuple[str, ...]]  # the question, the passages and their titles


class _Recorder(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = read_request(body, "messages" if "chat" in self.path else "prompt")
        [row] = request.rows
        self.server.asked = row.question, row.context and tuple(row.context), tuple(row.titles or ())
        message = {"role": "assistant", "content": "-"}
        choice = {"index": 0, "finish_reason": "stop", "text": "-", "message": message, "delta": message}
        reply = json.dumps({"id": "1", "model": "rag_pipeline", "choices": [choice]})
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream" if request.is_streamed else "application/json")
        self.end_headers()
        self.wfile.write((f"data: {reply}\n\ndata: [DONE]\n\n" if request.is_streamed else reply).encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def recorder() -> Iterator[Any]:
    """A server at `url`, whose `asked` is the last request as /v1 reads it."""
    with HTTPServer(("127.0.0.1", 0), _Recorder) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("questions", type=Path, help="rows of question, context and answers")
    parser.add_argument("--repository", type=Path, help="the default one, if left out")
    arguments = parser.parse_args()
    os.environ.update(HAYSTACK_TELEMETRY_ENABLED="False", LANGSMITH_TRACING="false")
    from benchmarks.rag_clients import FLOWS

    rows = [json.loads(line) for line in arguments.questions.read_bytes().splitlines()]
    differing: dict[str, list[tuple[Asked, Asked, list[str]]]] = {name: [] for name in FLOWS}
    with recorder() as server:
        for name, flow in FLOWS.items():
            for row in rows:
                flow(server.url, row["question"], row["context"])
                if server.asked != (sent := (row["question"], tuple(row["context"]), ())):
                    differing[name].append((server.asked, sent, row["answers"]))

    print(f"| Flow | Rows read the same, of {len(rows)} | F1 beside `documents` |\n|-|-|-|")
    with Reader(arguments.repository) as reader:
        answer = cache(lambda asked: reader.ask(asked[0], asked[1], titles=asked[2]).text_output)
        for name, cases in differing.items():
            gain = sum(
                token_f1(answer(read), true) - token_f1(answer(sent), true) for read, sent, true in cases
            )
            print(f"| {name} | {len(rows) - len(cases)} | {100 * gain / len(rows):+.1f} |")


if __name__ == "__main__":
    main()
