"""Real questions as requests of every kind, and ways to send them."""

import contextlib
import dataclasses
import random
from concurrent.futures import ThreadPoolExecutor

import httpx

from rag_evaluation.question_sets import default_questions
from rag_generator.bundle.loading import BUNDLE_PATH, open_bundle
from rag_generator.engines.cpu import CpuEngine
from rag_generator.platform import default_threads
from rag_generator.request import Request
from rag_generator.service import Service

BRIDGE = (
    "The Øresund Bridge links Copenhagen in Denmark with Malmö in Sweden. It opened in July 2000, and it "
    "carries a motorway on its upper deck and a railway below."
)
# It ends in the delimiter, so that a stream's text flows from the first token.
STORY = "Write a long story about a lighthouse keeper who finds a message in a bottle. Answer:"


def own_questions():
    """The project's evaluation set, for tests that must run without ../shared."""
    return [dataclasses.asdict(question) for question in default_questions("evaluation")]


def mixed_requests(rows, count, seed=0):
    """Greedy, beams, sampling and stops, on short and long inputs and with short and long outputs."""
    choice = random.Random(seed)

    for number in range(count):
        row = rows[number % len(rows)]
        request = Request(row["question"], tuple(row["context"]))
        yield dataclasses.replace(
            request,
            **[
                {},
                {"beam_width": choice.choice([2, 4]), "max_tokens": 16},
                {"temperature": 0.8, "seed": choice.getrandbits(64), "max_tokens": 16},
                {
                    "context": request.context
                    + tuple(p for other in choice.sample(rows, 5) for p in other["context"])
                },
                {"temperature": 1.25, "top_k": 20, "top_p": 0.875, "seed": number, "max_tokens": 16},
                {"stop_words": (" of", ","), "stop_token_ids": (11,)},
                {
                    "context": None,
                    "question": f"{row['question']} {STORY}",
                    "max_tokens": choice.choice([8, 40]),
                },
                {"context": (request.context[0][:120],), "max_tokens": 2},
            ][number % 8],
        )


def options_of(request):
    fields = dataclasses.asdict(request)
    return {
        name: value for name, value in fields.items() if name not in ("question", "context", "return_logits")
    }


def ask(client, request):
    return client.ask(request.question, request.context, **options_of(request))


def ask_streamed(client, request):
    """The last response, with the joined pieces as its text."""
    *pieces, last = client.stream(request.question, request.context, **options_of(request))
    return dataclasses.replace(last, text_output="".join(pieces))


def in_flight(server):
    body = {"text_input": "", "describe": True}
    return httpx.post(f"{server.url}/v2/models/rag_t5/generate", json=body, timeout=120).json()["in_flight"]


def concurrently(function, items, clients):
    with ThreadPoolExecutor(clients) as pool:
        return list(pool.map(function, items))


@contextlib.contextmanager
def in_process(repository, *, contract=None, threads=None):
    bundle = open_bundle(repository / BUNDLE_PATH)
    threads = threads or default_threads()
    with contextlib.ExitStack() as stack:
        engine = stack.enter_context(
            contextlib.closing(CpuEngine(bundle.folder, bundle.manifest.shape, threads))
        )
        if reranking := bundle.reranker and bundle.reranker.open(threads):
            reranking = stack.enter_context(contextlib.closing(reranking)), bundle.reranker.tokenizer
        yield Service(
            engine, bundle.tokenizer, contract or bundle.contract, bundle.manifest.bundle_id, reranking
        )
