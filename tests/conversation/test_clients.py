"""The frameworks' stock flows, on their own OpenAI clients, against a real server."""

import openai
import pytest

from tests.support.telemetry import turn_telemetry_off

turn_telemetry_off()

from llama_index.core import MockEmbedding, VectorStoreIndex  # noqa: E402
from llama_index.core.llms import ChatMessage  # noqa: E402
from llama_index.core.schema import TextNode  # noqa: E402

from benchmarks.prompts import recorder  # noqa: E402
from benchmarks.rag_clients import CHATS, FLOWS, llama_model  # noqa: E402
from tests.support.fronts import fronted  # noqa: E402

PASSAGES = [
    "The Lorne tunnel was designed by Petra Vance. It opened in 1926.",
    "The canal was dug by hand, and it took many years. " * 50,  # so that no whole prompt would fit
    "The Ashby viaduct was designed by Colm Reade. It opened in 1871.",
]


@pytest.fixture(scope="module")
def url(server):
    with fronted(server) as front:
        yield f"{front.url}/v1"


@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
def test_a_flow_gets_its_answer_or_the_reason_for_none(url, flow):
    assert flow(url, "Who designed the Ashby viaduct?", PASSAGES) == "Colm Reade"
    assert flow(url, "Who designed the Ashby viaduct?", [" "]).startswith("There is no answer, because")


@pytest.mark.parametrize("flow", FLOWS.values(), ids=FLOWS)
def test_no_instruction_of_a_flow_is_read_as_a_passage(flow):
    passages = [PASSAGES[0], PASSAGES[2]]
    with recorder() as server:
        flow(server.url, "Who dug it?", passages)
    assert server.asked == ("Who dug it?", tuple(passages), ())


@pytest.mark.parametrize("flow", CHATS.values(), ids=CHATS)
@pytest.mark.parametrize(("subject", "year"), [("Ashby viaduct", "1871"), ("Lorne tunnel", "1926")])
def test_a_follow_up_is_about_the_earlier_subject(url, flow, subject, year):
    assert flow(url, "When did it open?", PASSAGES, [f"Who designed the {subject}?", "An engineer"]) == year


@pytest.mark.parametrize("is_chat", [True, False], ids=["chat", "completions"])
def test_llama_indexs_default_chat_searches_with_the_restated_question(url, is_chat, monkeypatch):
    searched = []
    monkeypatch.setattr(
        MockEmbedding, "_get_query_embedding", lambda _, text: searched.append(text) or [1, 1]
    )
    index = VectorStoreIndex([TextNode(text=PASSAGES[2])], embed_model=MockEmbedding(embed_dim=2))
    history = [ChatMessage("Who designed the Ashby viaduct?"), ChatMessage("Colm Reade", role="assistant")]
    reply = index.as_chat_engine(llm=llama_model(url, is_chat)).chat("When did it open?", history)
    assert (searched, str(reply)) == (["When did the Ashby viaduct open?"], "1871")


def test_a_restated_question_streams(url):
    messages = [
        {"role": "system", "content": "Given the chat history, formulate a standalone question."},
        {"role": "user", "content": "Who is Ann Lee?"},
    ]
    with openai.OpenAI(base_url=url, api_key="unused", max_retries=0) as api:
        text, usage = api.chat.completions.create(
            model="rag_pipeline", messages=messages, stream=True, stream_options={"include_usage": True}
        )
    assert (text.choices[0].delta.content, usage.usage.total_tokens) == ("Who is Ann Lee?", 0)


@pytest.mark.parametrize("name", [name for name in FLOWS if "LlamaIndex" in name])
def test_passages_sent_in_parts_are_refused_and_never_answered_from_the_last_part(url, name):
    with pytest.raises(openai.BadRequestError, match="Send all the passages at once"):
        FLOWS[name](url, "Who designed the Ashby viaduct?", [PASSAGES[2], *[PASSAGES[1]] * 8])
