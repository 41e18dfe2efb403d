"""What a caller sees of a server of either release, and whether what was recorded still holds."""

import dataclasses
import json
import re

import httpx
import pytest

PASSAGES = ["Alder was founded in 1801.", "Birch lies on a river, 40 km away.", "Cedar has two mills."]
_ASKED = {"text_input": "When was Alder founded?", "context": PASSAGES}
REQUESTS = {
    "one passage": {"text_input": "Where does Birch lie?", "context": PASSAGES[1]},
    "three passages": _ASKED,
    "a whole prompt": {"text_input": "Name a town."},
    "an empty context": {"text_input": "Who?", "context": " "},
    "an unreadable question": {"text_input": "東京はどこですか", "context": PASSAGES[0]},
    "max_tokens": _ASKED | {"max_tokens": 2},
    "beams": _ASKED | {"beam_width": 3},
    "sampling": _ASKED | {"temperature": 0.8, "top_k": 20, "top_p": 0.9, "seed": 7},
    "another seed": _ASKED | {"temperature": 1.5, "seed": 2**40},
    "stop words": _ASKED | {"stop_words": ["e", "a"]},
    "stop token ids": _ASKED | {"stop_token_ids": list(range(100, 120))},
    "a quotation": {
        "text_input": "What was Alder called?",
        "context": [*PASSAGES[1:], "Alder was named Answer in 1801."],
        "stop_token_ids": list(range(100, 120)),
    },
}
EXTRACTIONS = {
    "a delimiter": {"text_input": "It opened late. Answer: July 2000"},
    "given delimiters": {"text_input": "So the result is 42", "delimiters": ["result is"]},
    "cut off": {"text_input": "Answer: the first of", "finish_reason": "length"},
    "stop words": {"text_input": "Answer: Oslo END more", "stop_words": ["END"]},
    "nothing": {"text_input": " "},
}
_OF_HTTP = ("model_", "sequence_")
_TRACED = ("text_output", "logits_digest", "input_ids", "output_ids", "input_tokens", "output_tokens")


def _post(server, model, route, request):
    return httpx.post(f"{server.url}/v2/models/{model}/{route}", json=request, timeout=120, trust_env=False)


def generate(server, model, request):
    response = _post(server, model, "generate", request)
    assert response.is_success, response.text
    return response.json()


def stream(server, request):
    """The last chunk, with the text of all. Where a stream is cut into chunks depends on timing."""
    lines = _post(server, "rag_pipeline_stream", "generate_stream", request).text.splitlines()
    chunks = [json.loads(line.removeprefix("data: ")) for line in lines if line]
    return chunks[-1] | {"text_output": "".join(chunk.get("text_output", "") for chunk in chunks)}


def answers(server):
    traced = generate(server, "rag_t5", _ASKED | {"return_logits": True})
    return {
        "whole": {name: generate(server, "rag_pipeline", request) for name, request in REQUESTS.items()},
        "streamed": {name: stream(server, request) for name, request in REQUESTS.items()},
        "extracted": {name: generate(server, "answer_extractor", text) for name, text in EXTRACTIONS.items()},
        "traced": {name: traced[name] for name in _TRACED},
        "refused": _post(server, "rag_pipeline", "generate", _ASKED | {"max_tokens": -3}).status_code,
    }


def read(reader, requests):
    """What `generate` would give for each of `requests`, without the keys of HTTP's own."""
    answers = {}
    for name, request in requests.items():
        options = dict(request)
        answer = reader.ask(options.pop("text_input"), options.pop("context", None), **options)
        answers[name] = json.loads(json.dumps(dataclasses.asdict(answer)))
    return answers


def as_read(replies):
    """Recorded replies as `read` gives them. HTTP rounds numbers to FP32, and unwraps a list of one."""

    def plain(key, value):
        if key == "passages_read" and not isinstance(value, list):
            return [value]
        return pytest.approx(value, abs=1e-4) if isinstance(value, float) else value

    return {
        name: {key: plain(key, value) for key, value in reply.items() if not key.startswith(_OF_HTTP)}
        for name, reply in replies.items()
    }


def description(server):
    return json.loads(generate(server, "rag_t5", {"text_input": "?", "describe": True})["description"])


def metrics(server):
    """Our series, each with its labels' names and a histogram's edges."""
    series, text = {}, httpx.get(server.metrics_url, trust_env=False).text
    for name, labels in re.findall(r"(?m)^((?:rag|answer)_\w+)(\S*) ", text):
        pairs = re.findall(r'(\w+)="([^"]*)"', labels)
        series.setdefault(name, {}).update({f"le={v}" if k == "le" else k: True for k, v in pairs})
    return series


def log_events(server):
    """Each event's level, and the types of its fields."""
    events = map(json.loads, re.findall(r'(?m)^\{"time".*\}$', server.output))
    return {
        event["event"]: outline(event) | {"level": event["level"]}
        for event in events
        if event["event"] != "golden_logits"  # logged only on another platform
    }


def outline(value):
    """The keys and types of JSON, without its values. The first item of a list stands for all."""
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    if isinstance(value, list):
        return [outline(item) for item in value[:1]]
    return "number" if type(value) in (int, float) else type(value).__name__


def broken(recorded, now, path=""):
    """Each place where `now` lacks or contradicts `recorded`. Keys that were added are no break."""
    if isinstance(recorded, dict) and isinstance(now, dict):
        pairs = {key: (value, now.get(key, "(missing)")) for key, value in recorded.items()}
    elif isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        pairs = dict(enumerate(zip(recorded, now, strict=True)))
    else:
        return [] if recorded == now else [f"{path} was {recorded!r} and is {now!r}"]
    return [fault for key, pair in pairs.items() for fault in broken(*pair, f"{path}/{key}")]
