"""Question files: each way of saving one gives the clean file's rows, or names the line and the cause."""

import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rag_evaluation.questions import BadRow, Question, QuestionFile, read_questions
from rag_generator.errors import BadInputError

CLEAN = [
    Question("a", "When, and where?", ('In Malmö; "in 2000".\nA second line.',), ("2000",)),
    Question("b", "Who|what?", ("Nobody\tat all",), ("Nobody",)),
]
OBJECTS = [{"id": q.id, "question": q.question, "context": q.context[0], "answers": q.answers} for q in CLEAN]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in OBJECTS)
PRETTY = json.dumps(OBJECTS, indent=2)
SQUAD = {
    "version": "v2.0",
    "data": [
        {
            "title": "T",
            "paragraphs": [
                {"context": q.context[0], "qas": [{"id": q.id, "question": q.question, "answers": answers}]}
                for q in CLEAN
                for answers in [[{"text": q.answers[0], "answer_start": 0}]]
            ]
            + [{"context": "Nothing is asked about this.", "qas": []}],
        }
    ],
}


def table(separator=",", header=("id", "question", "context", "answers"), rows=None, **dialect):
    rows = rows or [[q.id, q.question, q.context[0], q.answers[0]] for q in CLEAN]
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n", **dialect).writerows([header, *rows])
    return text.getvalue()


FORMS = {
    "lines.jsonl": LINES,
    "lines-named-as.json": LINES,
    "lines-named-as.csv": LINES,
    "gaps-and-comments.jsonl": "# exported today\n\n" + LINES.replace("}\n", "},\n\n"),
    "joined.jsonl": LINES.replace("}\n{", "}\n\ufeff{"),
    "key-case.jsonl": LINES.replace('"question"', '"Question "').replace('"id"', '"ID"'),
    "fenced.jsonl": f"```json\n{LINES}```\n",
    "list.json": PRETTY,
    "list-on-one-line.json": json.dumps(OBJECTS),
    "list-named-as.jsonl": PRETTY,
    "list-of-lines.json": "[\n" + LINES.replace("}\n{", "},\n{") + "]\n",
    "edited.json": "// mine\n" + PRETTY.replace("\n]", ", /* more to come */\n]"),
    "wrapped.json": json.dumps({"questions": OBJECTS}, indent=1),
    "from-jq.json": "".join(json.dumps(row, indent=2) + "\n" for row in OBJECTS),
    "squad.json": json.dumps(SQUAD),
    "squad-indented.json": json.dumps(SQUAD, indent=0),
    "hugging-face.jsonl": "\n".join(
        json.dumps(row | {"answers": {"text": row["answers"]}}) for row in OBJECTS
    ),
    "documents.jsonl": "\n".join(
        json.dumps(row | {"context": [{"content": row["context"]}]}) for row in OBJECTS
    ),
    "commas.csv": table(),
    "tabs.tsv": table("\t"),
    "tabs-named-as.csv": table("\t"),
    "table-named-as.json": table(),
    "semicolons.csv": "sep=;\n" + table(";"),
    "bars.txt": table("|", quoting=csv.QUOTE_ALL),
    "header-case.csv": table(header=("ID", " Question ", "CONTEXT", "Answer")),
    "title.csv": 'Questions,,,\n"Exported, today"\n,,,\n' + table(),
    "empty-rows.csv": table().replace("\nb,", "\n\n,,,\nb,") + ",,,\n\n",
    "header-again.csv": table().replace("\nb,", "\nid,question,context,answers\nb,"),
    "pandas.csv": table(
        header=("", "id", "question", "context", "answers"),
        rows=[[n, q.id, q.question, list(q.context), list(q.answers)] for n, q in enumerate(CLEAN)],
    ),
}


@pytest.fixture
def rows_of(tmp_path):
    def read(text, name="questions", encoding="utf-8"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
        with QuestionFile(tmp_path / name) as file:
            return list(file)

    return read


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_clean_rows(rows_of, name):
    assert rows_of(FORMS[name], name) == CLEAN
    for encoding in ("utf-8-sig", "utf-16", *["cp1252"] * ("\ufeff" not in FORMS[name])):
        assert rows_of(FORMS[name].replace("\n", "\r\n"), name, encoding) == CLEAN


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("question\nWho, and why?\n", Question(1, "Who, and why?")),
        ('{"question": "Q"}', Question(1, "Q", None, None)),
        ('{"id": 0, "question": "Q", "context": [], "answers": []}', Question(0, "Q", (), ())),
        (
            '{"question": "Q", "context": ["", " a "], "answer": 1.50}',
            Question(1, "Q", ("", " a "), ("1.50",)),
        ),
        ('{"question": "Q", "context": "c", "answers": NaN}', Question(1, "Q", ("c",), None)),
        ("question,context,answers\nQ,,\n", Question(1, "Q", (), None)),
        ("question,context,answers\nQ,c,[]\n", Question(1, "Q", ("c",), ())),
        ("question,context,answers\nQ,c\n", Question(1, "Q", ("c",), None)),
        ("question,context\nQ,[1] A footnote,,\n", Question(1, "Q", ("[1] A footnote",))),
        ("question,Passage 1,Passage 2\nQ,a,b\n", Question(1, "Q", ("a", "b"))),
        ('question , context\n "Q, R", "c"\n', Question(1, "Q, R", ("c",))),
        ('question , context\n "Q, R" , "c" \n', Question(1, "Q, R", ("c",))),
        ('question\tcontext\n"Hey Jude" is by?\t"Hey\n', Question(1, '"Hey Jude" is by?', ('"Hey',))),
        ('question,context\n"Hey Jude" is by?,c\n', Question(1, '"Hey Jude" is by?', ("c",))),
        ('question\tcontext\nIs it 5" wide?\tSay "no"\n', Question(1, 'Is it 5" wide?', ('Say "no"',))),
        ("question,context\nQ,c\0\0\0\n\x1a", Question(1, "Q", ("c",))),
        (f"question,context\nQ,{'c' * 200_000}\n", Question(1, "Q", ("c" * 200_000,))),
    ],
    ids=lambda value: value[:50] if isinstance(value, str) else "",
)
def test_one_row(rows_of, text, expected):
    assert rows_of(text) == [expected]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"question": "cut', "not valid JSON"),
        (b'{"question": "Q", "context": [', "not valid JSON"),
        (b"just words", "not valid JSON"),
        (b"[1]", "not an object"),
        (b'{"question": " "}', "empty"),
        (b'{"question": 7}', "write it as text"),
        (b'{"context": "c"}', "no 'question'"),
        (b'{"question": "Q", "contxt": "c"}', "'contxt'; rename it"),
        (b'{"question": "Q", "Question": "R"}', "2 times"),
        (b'{"question": "Q", "context": [["one", "two", "three"]]}', "holds a list"),
        (b'{"question": "\\ud800"}', "surrogate pair"),
        (b'{"question": ' + b"[" * 100_000 + b"1", "recursion depth"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("line", [1, 2, 3])
def test_a_bad_line_is_named_and_loses_no_other(rows_of, bad, cause, line):
    lines = LINES.encode().splitlines()
    lines.insert(line - 1, bad)
    rows = rows_of(b"\n".join(lines), "q.jsonl")
    failed = rows.pop(line - 1)
    assert rows == CLEAN
    assert f"q.jsonl, line {line}: " in failed.message and cause in failed.message


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ('x,"never closed,c,a', "quote"),
        ('x,"Hey Jude" is by?,"c, d",a', "quote"),
        ("x,Q,one, two,a", "5 cells"),
        ("Total: 2", "1 cells"),
        ("x,,c,a", "empty"),
    ],
)
def test_a_bad_table_row_is_named_and_loses_no_other(rows_of, bad, cause):
    header, _, rest = table().partition("\n")
    failed, *rows = rows_of(f"{header}\n{bad}\n{rest}")
    assert rows == CLEAN
    assert "line 2: " in failed.message and cause in failed.message


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "holds no questions"),
        ("[]", "holds no questions"),
        ("id,question\n", "holds no questions"),
        ("When?,A passage\n", "no header with a 'question' column"),
        ("Title\nid,qestion,context\n1,Q,c\n", "line 2: .* 'qestion'; rename it"),
        ('question,context\nQ,"never closed\nR,c\n', "line 2: a quote does not close"),
        ("question,contxt\nQ,c\n", "line 1: .* 'contxt'; rename it"),
        ("question,context,Context\nQ,c,d\n", "line 1: .* 2 times"),
        ('[\n{"question": "Q"}\n{"question": "R"}]', "line 3, column 1"),
        ('{"question": "Q"}\n{"question": ""}\n', "line 2: the question is empty"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, text, cause):
    (tmp_path / "q").write_text(text, encoding="utf-8")
    with pytest.raises(BadInputError, match=cause):
        read_questions(tmp_path / "q")


@pytest.mark.parametrize("name", ["lines.jsonl", "commas.csv"])
def test_memory_does_not_grow_with_the_file(tmp_path, name):
    passage = "word " * 4000
    row = json.dumps({"question": "Q", "context": passage}) if "json" in name else f"Q,{passage}"
    (tmp_path / name).write_text("question,context\n" * ("csv" in name) + f"{row}\n" * 1500, encoding="utf-8")
    tracemalloc.start()
    with QuestionFile(tmp_path / name) as file:
        count = sum(isinstance(row, Question) for row in file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1500
    assert peak < (tmp_path / name).stat().st_size / 4


cells = st.text(st.sampled_from("ab ,;\t|\"'\n\\#é橋"), min_size=1).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4), st.sampled_from(",;\t|"))
def test_any_text_survives_a_spreadsheet(tmp_path_factory, pairs, separator):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_text(table(separator, ("question", "context"), pairs), encoding="utf-8")
    assert [(row.question, *row.context) for row in read_questions(path)] == pairs


SPLINTERS = [*(bytes([byte]) for byte in b'"\',;\t\n\r\0[]{}:\\#/*`\xff\xc3'), b"null",
             b"1e999", b"question", b'"qas":', b"\\ud800", b"\xff\xfe", b"9" * 5000,
             b"[[[[", b'{"text":', b"['", b"context1,"]  # fmt: skip
edits = st.lists(
    st.tuples(st.integers(0, 700), st.integers(0, 12), st.sampled_from([b"", *SPLINTERS])), max_size=6
)


def check_damaged(folder, name, changes):
    data = FORMS[name].encode()
    for position, length, splinter in changes:
        position %= len(data) + 1
        data = data[:position] + splinter + data[position + length :]
    (path := folder / name).write_bytes(data)
    try:
        with QuestionFile(path) as file:
            rows = list(file)
    except BadInputError as error:
        assert name in str(error)
        return
    for row in rows:
        if isinstance(row, BadRow):
            assert name in row.message
        else:  # fit to be sent and written
            assert "".join([row.question, str(row.id), *(row.context or ()), *(row.answers or ())]).encode()


@settings(max_examples=400)
@given(st.sampled_from(sorted(FORMS)), edits)
@example("commas.csv", [(0, 0, b"\xff\xfe")])
def test_a_damaged_file_gives_rows_or_a_message(tmp_path_factory, name, changes):
    check_damaged(tmp_path_factory.getbasetemp(), name, changes)


@pytest.mark.acceptance
@settings(max_examples=10_000)
@given(st.sampled_from(sorted(FORMS)), edits)
def test_many_more_damaged_files(tmp_path_factory, name, changes):
    check_damaged(tmp_path_factory.getbasetemp(), name, changes)
