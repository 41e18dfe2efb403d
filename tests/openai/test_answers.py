"""The real `openai` package and LangChain's ChatOpenAI get the server's own answers."""

import asyncio
import dataclasses
import json
from unittest import mock

import httpx
import openai
import pytest

from rag_pipeline.client import Client
from rag_pipeline.client.tensors import tensors_of
from tests.support.telemetry import turn_telemetry_off
from tests.support.traffic import BRIDGE, STORY
from tests.support.witness import logged

MODEL = "rag_pipeline"
QUESTION = "When did it open?"
PASSAGES = ["Green tea comes from Camellia sinensis.", BRIDGE]


def user(content):
    return [{"role": "user", "content": content}]


def chat(api, content=QUESTION, documents=PASSAGES, extra=None, **options):
    extra = ({} if documents is None else {"documents": documents}) | (extra or {})
    return api.chat.completions.create(model=MODEL, messages=user(content), extra_body=extra, **options)


def other_outputs(answer):
    outputs = json.loads(json.dumps(dataclasses.asdict(answer)))
    del outputs["text_output"]
    return outputs


def test_the_one_model_is_listed(api):
    assert [model.id for model in api.models.list()] == [api.models.retrieve(MODEL).id] == [MODEL]


def test_a_chat_has_the_answer_its_evidence_and_its_usage(api, client):
    reply, answer = chat(api), client.ask(QUESTION, PASSAGES)
    type(reply).model_validate(reply.to_dict(), strict=True)  # the package itself checks nothing
    [choice] = reply.choices
    assert (choice.message.content, choice.message.refusal) == ("July 2000", None)
    assert (choice.finish_reason, choice.rag) == ("stop", other_outputs(answer))
    assert reply.system_fingerprint == answer.bundle_id
    assert reply.usage.to_dict() == {
        "prompt_tokens": answer.num_input_tokens,
        "completion_tokens": answer.num_output_tokens,
        "total_tokens": answer.num_input_tokens + answer.num_output_tokens,
    }


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ({"max_completion_tokens": 5}, {"max_tokens": 5}),
        ({"max_tokens": 12, "stop": " a"}, {"max_tokens": 12, "stop_words": [" a"]}),
        ({"max_tokens": 8, "temperature": 0.9, "top_p": 0.7, "seed": 2**63 + 1},) * 2,
        ({"max_tokens": 4, "extra": {"beam_width": 2}}, {"max_tokens": 4, "beam_width": 2}),
    ],
)
def test_options_give_the_servers_bits_whole_and_streamed(api, client, theirs, ours):
    answer = client.ask(STORY, **ours)
    [whole] = chat(api, STORY, None, **theirs).choices
    chunks = list(chat(api, STORY, None, stream=True, **theirs))
    for chunk in chunks:
        type(chunk).model_validate(chunk.to_dict(), strict=True)
    *pieces, last = (chunk.choices[0] for chunk in chunks)
    assert whole.message.content == "".join(piece.delta.content for piece in pieces) == answer.text_output
    assert whole.rag == last.rag == other_outputs(answer)
    assert whole.finish_reason == last.finish_reason == answer.finish_reason
    assert pieces[0].delta.role == "assistant"
    assert len({chunk.id for chunk in chunks}) == 1


def test_completions_take_many_prompts_and_stream_one(api, client):
    prompts, extra = [QUESTION, "Which city is in Sweden?"], {"documents": PASSAGES}
    reply = api.completions.create(model=MODEL, prompt=prompts, extra_body=extra)
    answers = client.ask_many(prompts, [PASSAGES] * 2)
    assert [(choice.index, choice.text, choice.rag) for choice in reply.choices] == [
        (index, answer.text_output, other_outputs(answer)) for index, answer in enumerate(answers)
    ]
    assert reply.usage.prompt_tokens == sum(answer.num_input_tokens for answer in answers)
    *chunks, usage = api.completions.create(
        model=MODEL, prompt=QUESTION, extra_body=extra, stream=True, stream_options={"include_usage": True}
    )
    assert "".join(chunk.choices[0].text for chunk in chunks) == "July 2000"
    assert (usage.choices, usage.usage.completion_tokens) == ([], answers[0].num_output_tokens)


def test_a_question_that_stands_alone_is_read_alone_and_neutral_options_pass(api):
    question = "When did the Øresund Bridge open?"
    messages = [
        {"role": "system", "content": "Be brief."},
        *user("Which city is in Sweden?"),
        {"role": "assistant", "content": "Malmö"},
        *user([{"type": "text", "text": question}]),
    ]
    neutral = {"n": 1, "presence_penalty": 0.0, "logprobs": False, "user": "someone", "stop": None}
    neutral |= {"tools": [{"type": "function", "function": {"name": "search"}}], "tool_choice": "auto"}
    reply = api.chat.completions.create(
        model=MODEL,
        messages=messages,
        extra_body={"documents": PASSAGES, "repetition_penalty": 1.0},
        **neutral,
    )
    assert reply.choices[0].rag == chat(api, question).choices[0].rag
    expected = {"question": question, "source_in": "documents", "messages_unread": [0, 1, 2]}
    assert reply.choices[0].conversation == expected


@pytest.mark.parametrize("role", ["system", "tool"])
def test_passages_in_a_message_are_read_and_cited_there(api, role):
    holder = {"role": role, "content": f"Use this context:\n<context>\n{BRIDGE}\n</context>"}
    messages = [holder, *user(QUESTION)] if role == "system" else [*user(QUESTION), holder]
    [choice] = api.chat.completions.create(model=MODEL, messages=messages).choices
    assert choice.conversation == {"question": QUESTION, "source_in": "messages", "messages_unread": []}
    for field, text in (("source", "July 2000"), ("quote_source", choice.rag["quote"])):
        index, start, end = choice.rag[field]
        assert messages[index]["content"][start:end] == text and "July 2000" in text


def test_a_whole_prompt_and_one_with_passages_may_share_a_request(api, client):
    filled = f"Context information is below.\n-----\n{BRIDGE}\n-----\nQuery: {QUESTION}\nAnswer: "
    cited, whole = api.completions.create(model=MODEL, prompt=[filled, STORY], max_tokens=8).choices
    assert filled[slice(*cited.rag["source"][1:])] == cited.text == "July 2000"
    assert whole.rag == other_outputs(client.ask(STORY, max_tokens=8))


@pytest.mark.parametrize("stream", [False, True])
def test_the_replys_id_and_the_callers_reach_the_log(api, server, stream):
    reply = chat(api, stream=stream, extra_headers={"X-Request-Id": f"trace-{stream}"})
    reply_id = list(reply)[-1].id if stream else reply.id
    line = json.loads(logged(server, rf'{{.*"answered".*{reply_id}.*')[0])
    assert (line["request_id"], line["x_request_id"]) == (reply_id, f"trace-{stream}")


@pytest.mark.parametrize("route", ["infer", "generate", "generate_stream", "grpc"])
def test_the_callers_id_reaches_the_log_on_tritons_routes_too(front, server, route):
    headers = {"X-Request-Id": f"by-{route}."}
    if route.startswith("generate"):
        url = f"{front.url}/v2/models/{route.replace('generate', 'rag_pipeline')}/{route}"
        assert httpx.post(url, json={"text_input": QUESTION}, headers=headers, timeout=120).is_success
    else:
        with Client(front.grpc_url if route == "grpc" else front.url, headers=headers) as direct:
            direct.ask(QUESTION)
    assert logged(server, rf'"answered".*"x_request_id": "by-{route}\."')


def test_a_title_is_read_and_offsets_count_in_the_documents_own_text(api):
    documents = [{"text": PASSAGES[0]}, {"title": "Øresund Bridge", "text": "It opened in July 2000."}]
    [choice] = chat(api, documents=documents).choices
    index, start, end = choice.rag["source"]
    assert documents[index]["text"][start:end] == choice.message.content == "July 2000"
    [choice] = chat(api, "Which bridge opened in July 2000?", documents).choices
    assert "Øresund" in choice.message.content
    assert choice.rag["source"] == [-1, -1, -1]


@pytest.mark.parametrize("stream", [False, True])
def test_a_stored_repository_with_no_input_for_titles_reads_them_in_the_text(api, stream):
    """Triton names an input that a model lacks, so the tensor is sent under a name that none has."""
    documents = [{"title": "Øresund Bridge", "text": "It opened in July 2000."}]

    def misnamed(requests):
        return {name.replace("titles", "'titles'"): one for name, one in tensors_of(requests).items()}

    with mock.patch("rag_pipeline.client.client.tensors_of", misnamed):
        reply = chat(api, documents=documents, stream=stream)
        choice = (list(reply)[-1] if stream else reply).choices[0]
    written = chat(api, documents=["Øresund Bridge: It opened in July 2000."]).choices[0]
    assert (choice.rag["logits_digest"], choice.rag["source"]) == (written.rag["logits_digest"], [0, 13, 22])


def test_no_answer_is_a_refusal_on_every_route(api):
    extra, method = {"documents": []}, "empty_context"
    [whole] = chat(api, extra=extra).choices
    assert (whole.rag["status"], whole.rag["method"]) == ("no_answer", method)
    assert whole.message.content == whole.message.refusal and whole.message.refusal.endswith(f"({method}).")
    with api.chat.completions.stream(model=MODEL, messages=user(QUESTION), extra_body=extra) as stream:
        streamed = stream.get_final_completion().choices[0].message
    assert (streamed.content, streamed.refusal) == (whole.message.refusal,) * 2
    [plain] = api.completions.create(model=MODEL, prompt=QUESTION, extra_body=extra).choices
    assert plain.text == plain.refusal == whole.message.refusal and plain.finish_reason == "content_filter"


def test_the_async_package_gets_the_same(api, base_url):
    async def ask_both_ways():
        async with openai.AsyncOpenAI(base_url=base_url, api_key="unused") as awaited:
            whole, chunks = await asyncio.gather(chat(awaited), chat(awaited, stream=True))
            return whole.choices[0], [chunk.choices[0] async for chunk in chunks]

    whole, pieces = asyncio.run(ask_both_ways())
    assert whole == chat(api).choices[0]
    assert "".join(piece.delta.content or "" for piece in pieces) == "July 2000"
    assert pieces[-1].rag == whole.rag


def test_langchains_chat_model_invokes_streams_and_sees_a_refusal(base_url, client):
    turn_telemetry_off()
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model=MODEL, base_url=base_url, api_key="unused", max_tokens=16, stream_usage=True)
    answer, reading = client.ask(QUESTION, PASSAGES), model.bind(extra_body={"documents": PASSAGES})
    first, *rest = reading.stream(QUESTION)
    for message in (reading.invoke(QUESTION), sum(rest, first)):
        assert message.content == "July 2000"
        assert message.usage_metadata["input_tokens"] == answer.num_input_tokens
        assert message.response_metadata["finish_reason"] == "stop"
        assert message.response_metadata["system_fingerprint"] == answer.bundle_id
    refused = model.invoke(QUESTION, extra_body={"documents": []})
    assert "empty_context" in refused.content and refused.content == refused.additional_kwargs["refusal"]
