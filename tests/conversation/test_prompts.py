"""The question and the passages, out of messages."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_generator.errors import BadInputError
from rag_pipeline.conversation import read_conversation, read_prompt
from rag_pipeline.conversation.titles import title_of
from tests.support.needs import data_rows
from tests.support.rag_prompts import LAYOUTS, assistant, system, user

PASSAGES = [
    "Use the lift only when the green lamp is lit. It isn't meant for freight.",
    'The "Øresund" bridge ends near Malmö 🌉. It opened in 2000.',
    "Sun Tzu: he wrote on war. Nobody knows the answer to the question of his birth.",
]
LONG = "The canal was dug by hand, and it took many years. " * 40
every_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@every_layout
@pytest.mark.parametrize("question", ["Where does the bridge end?", "city at the end of the bridge"])
def test_a_layout_gives_what_was_put_in(layout, question):
    messages = layout(question, PASSAGES)
    found = read_conversation(messages)
    assert (found.question, found.context, found.titles) == (question, PASSAGES, None)
    start = PASSAGES[1].index("2000")
    message, start, end = found.locate((1, start, start + 4))
    assert messages[message]["content"][start:end] == "2000"
    assert found.locate((-1, -1, -1)) == (-1, -1, -1)


@every_layout
def test_real_passages_lose_nothing_and_gain_nothing(layout):
    for row in data_rows("nq.jsonl")[::8] + data_rows("aws.jsonl")[::4]:
        found = read_conversation(layout(row["question"], row["context"]))
        assert found.question == row["question"].strip()
        assert " ".join(found.context).split() == " ".join(row["context"]).split()


@pytest.mark.parametrize(
    "text",
    [
        "title: Brandt lease\nfile_path: /a/b.pdf\npage_label: 2\n\nSix months.\n\ntitle: Aster "
        "lease\n\nOne month.",
        "Document 1:\nDocument name: Brandt lease\nSix months.\n\nDocument 2:\nDocument name: Aster "
        "lease\nOne month.",
        "Source: {'source': 'x/Brandt_lease.md'}\nContent: Six months.\n\nSource: "
        "Aster-lease.pdf\nContent: One month.",
        '<source id="1" name="Brandt lease.pdf">Six months.</source><source name="Aster lease">One month.'
        "</source>",
        "<documents><document><source>Brandt lease</source><document_content>Six months.</document_content>"
        "</document><document><title>Aster lease</title>One month.</document></documents>",
        'Attached document(s):\n```md# "Brandt lease.pdf"\nSix months.\n\n\n---\n\n# "Aster lease.md"\n'
        "One month.\n\n```",
        '[{"text": "Six months.", "meta": {"title": "Brandt lease"}}, {"title": "Aster lease", "body": '
        '"One month."}]',
        "[Document(metadata={'title': 'Brandt lease'}, page_content='Six months.'), "
        "Document(page_content='One month.', metadata={'source': 'Aster lease.txt'})]",
    ],
)
def test_titles_are_kept_apart_from_their_passages(text):
    found = read_conversation([system(f"Answer from the context.\n\n{text}"), user("What is the notice?")])
    assert (found.context, found.titles) == (["Six months.", "One month."], ["Brandt lease", "Aster lease"])


@pytest.mark.parametrize(
    ("metadata", "title"),
    [
        ({"source": "a.pdf", "Title": "TCP/IP in 2.0"}, "TCP/IP in 2.0"),
        ({"title": " ", "file_path": "C:\\leases\\brandt-lease.docx"}, "brandt lease"),
        ({"source": "https://example.org/wiki/Lorne%20tunnel/"}, "Lorne tunnel"),
        ({"source_id": "9f86d081884c7d659a2feaa0c55ad015", "file_name": "0017.txt", "name": 3}, ""),
    ],
)
def test_a_title_from_metadata(metadata, title):
    assert title_of(metadata) == title


@pytest.mark.parametrize(
    "passage",
    [
        "# Brandt lease\n\nIt began in May.\n\nThe notice is six months.",
        "Brandt lease\n\nThe notice is six months.",
        "Do this to end the lease.\n\n1. Write to us.\n\n2. Return the keys.",
        "The notice is set out here.\n\n| Lease | Notice |\n|-|-|\n| Brandt | six months |",
        "Set the notice so.\n\n```xml\n<source>1.8</source>\n\n<target>6</target>\n```",
        "Question: May I sublet?\nAnswer: No.\nQuestion: Is notice needed?\nAnswer: Yes.",
        "author: Ann Lee\n\nThe notice is six months.",
    ],
)
@pytest.mark.parametrize("name", ["system, after a blank line", "user, indented", "user, question first"])
def test_a_passage_keeps_its_structure(name, passage):
    found = read_conversation(LAYOUTS[name]("What is the notice?", [LONG.strip(), passage]))
    assert (found.question, found.context) == ("What is the notice?", [LONG.strip(), passage])


@pytest.mark.parametrize(
    "prompt",
    [
        "Who wrote Hamlet?",
        "Translate to German: The house is small.",
        "The bridge opened in 2000. When did it open?",
        "Q: Can a fish fly? Give the rationale before answering.",
        "Context: Ann has 3 eggs.\nQuestion: How many are left?\nAnswer step by step.",
        "Context: It rains.\nQuestion: Is it wet?\nOPTIONS:\n- yes\n- no",
        "Context: A is 1.\nQuestion: A?\nAnswer: 1\n\nContext: B is 2.\nQuestion: B?\nAnswer:",
        f"Summarize this article.\n\nArticle: {LONG}",
        " ",
    ],
)
def test_a_whole_prompt_stays_whole(prompt):
    for found in (
        read_prompt(prompt),
        read_conversation([system("You are a helpful assistant."), user(prompt)]),
    ):
        assert (found.question, found.context) == (prompt, None)


@pytest.mark.parametrize("prompt", ["{0}\n\n{1}", "{1}\n\n{0}", "{0}{1}", "{0}\nAnswer this question: {1}"])
def test_a_long_prompt_needs_no_labels(prompt):
    found = read_prompt(prompt.format(LONG, "How was the canal dug?"))
    assert (found.question, found.context) == ("How was the canal dug?", [LONG.strip()])


def test_a_system_message_is_read_where_it_bears_on_the_question():
    facts = system("You are a helpful assistant. You must give notice by post. Our office is in Tartu.")
    found = read_conversation([facts, user("Where is our office?")])
    assert (found.context, found.unread) == (["You must give notice by post. Our office is in Tartu."], ())
    found = read_conversation([facts, user("Who wrote Hamlet?")])
    assert (found.context, found.unread) == (None, (0,))


@pytest.mark.parametrize(
    "name", ["system, in tags", "user, question first", "user, between rules", "tool, joined"]
)
def test_a_retriever_that_found_nothing_gives_an_empty_context(name):
    found = read_conversation(LAYOUTS[name]("Who wrote Hamlet?", []))
    assert (found.question, found.context) == ("Who wrote Hamlet?", [])


def test_a_pasted_text_serves_later_questions():
    messages = [
        user(f"{LONG}\n\nHow was the canal dug?"),
        assistant("by hand"),
        user("Who paid the diggers?"),
    ]
    found = read_conversation(messages)
    assert (found.context, found.locate((0, 4, 9)), found.unread) == ([LONG.strip()], (0, 4, 9), (1,))


def test_other_json_from_a_tool_is_one_passage():
    result = json.dumps({"city": "Tartu", "staff": 90})
    messages = [user("How many staff?"), {"role": "tool", "content": [{"type": "text", "text": result}]}]
    assert read_conversation(messages).context == [result]


def test_documents_take_the_place_of_the_messages_passages():
    found = read_conversation(LAYOUTS["system, in tags"]("Who?", PASSAGES), ["A text."])
    assert (found.question, found.context, found.unread) == ("Who?", None, (0,))


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([system(f"Context: {LONG}"), user(LONG)], "In message 1, the question cannot be told.*documents"),
        (
            [system(f"Please refine the answer.\nContext: {LONG}\nExisting Answer:\n5"), user("Who?")],
            "at once",
        ),
        ([system("a")], "none with the role user"),
        ([{"role": "usr", "content": "a"}], "The roles are system"),
        ([{"role": "user"}], "has the content None"),
        (
            [system([{"type": "image_url"}]), user("Who?")],
            r"messages\[0\] holds .* only parts of the type text",
        ),
        ([user("a")] * 1001, "1,001 entries"),
        ("Who?", "send a list"),
    ],
)
def test_what_cannot_be_read_is_refused(messages, message):
    with pytest.raises(BadInputError, match=message):
        read_conversation(messages)


FRAGMENTS = [
    "Question:",
    "Context:",
    "Answer:",
    "\n",
    "\n\n",
    " ",
    "---",
    "<context>",
    "</context>",
    "<doc>",
    "?",
]
FRAGMENTS += [
    "</doc>",
    "<query>",
    "</query>",
    "[",
    "]",
    '{"text": "',
    '"}',
    "\\",
    "\\u00e9",
    "title: a\n",
    ".",
]
FRAGMENTS += [
    "Use the context to answer.",
    "When did it",
    "And ",
    "the Lorne tunnel",
    "what about ",
    "is",
    LONG,
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)
ROLES = st.sampled_from(["system", "user", "assistant", "tool"])


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.fixed_dictionaries({"role": ROLES, "content": TEXTS}), max_size=3), TEXTS)
def test_every_passage_is_found_at_its_place_and_no_message_goes_unaccounted(earlier, text):
    messages = [*earlier, user(text)]
    try:
        found = read_conversation(messages)
    except BadInputError as error:
        assert "documents" in str(error)
        return
    for index, passage in enumerate(found.context or ()):
        message, start, end = found.locate((index, 0, len(passage)))
        written = messages[message]["content"][start:end]
        assert written == passage or "\\" in written
        assert message not in found.unread
