"""A question leans on the earlier turns, or stands alone."""

import pytest
from langchain_classic.chains.conversational_retrieval.prompts import CONDENSE_QUESTION_PROMPT
from llama_index.core.chat_engine.condense_question import DEFAULT_TEMPLATE

from rag_pipeline.conversation import read_conversation
from tests.support.needs import data_rows
from tests.support.rag_prompts import LAYOUTS, assistant, system, user

DOCUMENTS = [
    "The Ashby viaduct was designed by Colm Reade. It opened in 1871.",
    "The Lorne tunnel was designed by Petra Vance. It opened in 1926.",
    "The refund policy is strict. The band's best song is Feel It Still.",
]
FIRST = ("Who designed the Ashby viaduct?", "Colm Reade")


def read(*texts, documents=DOCUMENTS):
    return read_conversation(
        [(user, assistant)[turn % 2](text) for turn, text in enumerate(texts)], documents
    )


@pytest.mark.parametrize("documents", [DOCUMENTS, None], ids=["documents", "index"])
@pytest.mark.parametrize(
    "texts",
    [
        (*FIRST, "When did it open?", "When did the Ashby viaduct open?"),
        (*FIRST, "And where was he born?", "where was Colm Reade born?"),
        (*FIRST, "What about its length?", "What is the Ashby viaduct's length?"),
        (*FIRST, "How long is the viaduct?", "How long is the Ashby viaduct?"),
        (*FIRST, "When did this bridge open?", "When did the Ashby viaduct open?"),
        (*FIRST, "Who was the builder?", "Who was the builder of the Ashby viaduct?"),
        (*FIRST, "And the Lorne tunnel?", "Who designed the Lorne tunnel?"),
        (*FIRST, "What about the cost?", "What is the cost of the Ashby viaduct?"),
        (*FIRST, "When?", "Who designed the Ashby viaduct? Colm Reade. When?"),
        (*FIRST, "When did it open?", "1871", "Is it in use?", "Is the Ashby viaduct in use?"),
        (*FIRST, "When did it open?", "1871", "Where did he die?", "Where did Colm Reade die?"),
        (*FIRST, "When did it open?", "1871", "And the Lorne tunnel?", "When did the Lorne tunnel open?"),
        ("when did the lorne tunnel open", "1926", "who designed it", "who designed the lorne tunnel"),
        ("Is the Lorne tunnel open?", "yes", "Who dug it?", "Who dug the Lorne tunnel?"),
        ("What did Petra Vance design?", "the Lorne tunnel", "Is it long?", "Is the Lorne tunnel long?"),
        ("What is the capital of Peru?", "Lima", "How old is it?", "How old is Lima?"),
        ("Which firm makes Lego?", "Kirk Toys", "How old is it?", "How old is Kirk Toys?"),
        ("When did Ann Lee discover tin?", "1898", "Where did she die?", "Where did Ann Lee die?"),
        ("Who wrote Lord of the Flies?", "Golding", "Is it long?", "Is Lord of the Flies long?"),
        ("Where is our office?", "Tartu", "Who works there?", "Who works in Tartu?"),
        ("What was the revenue in 2019?", "$4m", "And in 2018?", "What was the revenue in 2018?"),
    ],
    ids=lambda texts: texts[-2],
)
def test_a_follow_up_is_written_out(texts, documents):
    found = read(*texts[:-1], documents=documents)
    assert (found.question, found.unread) == (texts[-1], ())


@pytest.mark.parametrize(
    "question",
    [
        "When did the Lorne tunnel open?",
        "How did the Lorne tunnel get its name?",
        "What is the refund policy?",
        "How long does it take to get a refund?",
        "Is there a toll?",
        "who sings feel it still",
        'Who sang "Let it be"?',
        "Who said that war is peace?",
    ],
)
def test_a_question_that_stands_alone_is_left_alone(question):
    found = read(*FIRST, question)
    assert (found.question, found.unread) == (question, (0, 1))


def test_a_noun_that_the_passages_name_needs_no_subject():
    documents = ["The Øresund Bridge ends at Malmö in Sweden. It opened in 2000."]
    found = read("Which city is in Sweden?", "Malmö", "When did the bridge open?", documents=documents)
    assert found.question == "When did the bridge open?"


_RESTATE = "Here is a conversation. Rewrite its last message as a standalone question."


@pytest.mark.parametrize(
    "layout",
    [
        lambda a, b, c: [system(_RESTATE), user(a), assistant(b), user(c)],
        lambda a, b, c: [
            user(a),
            assistant(b),
            user(c),
            user("Generate a search query for this conversation"),
        ],
        lambda a, b, c: [
            user(CONDENSE_QUESTION_PROMPT.format(chat_history=f"Human: {a}\nAI: {b}", question=c))
        ],
        lambda a, b, c: [
            user(DEFAULT_TEMPLATE.format(chat_history=f"user: {a}\nassistant: {b}", question=c))
        ],
        lambda a, b, c: [
            user(
                "### Task:\nGenerate search queries from the chat history, as JSON.\n\n### Chat History:\n"
                f"<chat_history>\nUSER: {a}\nASSISTANT: {b}\nUSER: {c}\n</chat_history>\n"
            )
        ],
    ],
    ids=["system", "last message", "LangChain", "LlamaIndex", "as Open WebUI"],
)
def test_a_client_that_wants_a_question_to_search_with_gets_it(layout):
    for asked, whole in (("When did it open?", "When did the Ashby viaduct open?"), ("Who is Ann Lee?",) * 2):
        found = read_conversation(layout(*FIRST, asked))
        assert (found.question, found.context, found.wants_question) == (whole, None, True)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_passage_or_a_question_about_restating_asks_for_none(layout):
    question = "How do I rewrite a conversation as a standalone question?"
    found = read_conversation(
        layout(question, ["Our bot will rewrite a conversation as a standalone question."])
    )
    assert (found.question, found.wants_question) == (question, False)


def test_the_latest_subject_counts():
    found = read(*FIRST, "Who designed the Lorne tunnel?", "Petra Vance", "Thanks!", "", "When did it open?")
    assert (found.question, found.unread) == ("When did the Lorne tunnel open?", (0, 1, 4, 5))


def test_a_refusal_is_not_taken_for_an_answer():
    found = read("What is the capital of Peru?", "No answer (low_confidence).", "How old is it?")
    assert (found.question, found.unread) == ("How old is Peru?", (1,))


@pytest.mark.parametrize("name", ["user, question first", "user, after sources", "tool, JSON"])
def test_questions_inside_templates_are_turns_too(name):
    first, second = (LAYOUTS[name](question, DOCUMENTS) for question in (FIRST[0], "When did it open?"))
    messages = [*first, assistant(FIRST[1]), *second]
    found = read_conversation(messages)
    assert (found.question, found.context) == ("When did the Ashby viaduct open?", DOCUMENTS)
    assert found.locate((0, 0, 3))[0] == len(messages) - 1


@pytest.mark.parametrize("name", ["nq.jsonl", "hotpotqa.jsonl", "covid.jsonl"])
def test_real_questions_after_an_unrelated_turn_are_left_alone(name):
    rows = data_rows(name)
    changed = [
        row["question"]
        for other, row in zip(rows[::-1], rows, strict=True)
        if read(other["question"], other["answers"][0], row["question"], documents=row["context"]).question
        != row["question"]
    ]
    assert len(changed) <= len(rows) // 100, changed
