"""The shapes in which this field's tools and data sets keep questions, in each container."""

import csv
import datetime
import gzip
import json
import logging
import sys

import numpy as np
import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_evaluation.files.columns import Columns
from rag_evaluation.files.list_cells import parse_cell
from rag_evaluation.files.text import read_text
from rag_evaluation.questions import ReadOptions, read_questions
from rag_generator.errors import BadInputError

Q, A = "When did the mill open?", "1887"
TITLES, TEXTS = ["Ferry", "Mill"], ['The ferry\'s "new" hull is red.', "It opened in 1887. It grinds oats."]
TITLED = [f"{title}: {text}" for title, text in zip(TITLES, TEXTS, strict=True)]
CTXS = [{"title": title, "text": text, "score": 0.5} for title, text in zip(TITLES, TEXTS, strict=True)]
SENTENCES = [[TEXTS[0]], ["It opened in 1887.", " It grinds oats."]]

# A row, and the passages and the gold ones that it means.
SHAPES = {
    "old Ragas": ({"question": Q, "contexts": TEXTS, "answer": "No idea", "ground_truth": A}, TEXTS, None),
    "older Ragas": ({"question": Q, "contexts": TEXTS, "answer": "No", "ground_truths": [A]}, TEXTS, None),
    "new Ragas": (
        {"user_input": Q, "retrieved_contexts": TEXTS, "reference_contexts": TEXTS[1:], "response": "No idea",
         "reference": A},
        TEXTS, (1,),
    ),
    "a Ragas test set": ({"user_input": Q, "reference_contexts": TEXTS, "reference": A}, TEXTS, (0, 1)),
    "DPR's results": (
        {"question": Q, "answers": [A], "ctxs": [c | {"has_answer": bool(n)} for n, c in enumerate(CTXS)]},
        TITLED, (1,),
    ),
    "FiD": ({"question": Q, "target": "in 1887", "answers": [A], "ctxs": CTXS}, TITLED, None),
    "DPR's training": (
        {"question": Q, "answers": [A], "hard_negative_ctxs": CTXS[:1], "negative_ctxs": [],
         "positive_ctxs": CTXS[1:]},
        TITLED[::-1], (0,),
    ),
    "HotpotQA on the hub": (
        {"question": Q, "answer": A, "supporting_facts": {"title": ["Mill"], "sent_id": [0]},
         "context": {"title": TITLES, "sentences": SENTENCES}},
        TITLED, (1,),
    ),
    "SQuAD on the hub": (
        {"title": "Mill", "context": TEXTS[1], "question": Q, "answers": {"text": [A], "answer_start": [13]}},
        TEXTS[1:], None,
    ),
    "MuSiQue": (
        {"question": Q, "answer": A, "answer_aliases": [], "answerable": True, "paragraphs": [
            {"idx": n, "title": TITLES[n], "paragraph_text": TEXTS[n], "is_supporting": n > 0} for n in (0, 1)
        ]},
        TEXTS, (1,),
    ),
    "TriviaQA on the hub": (
        {"question": Q, "answer": {"aliases": [], "value": A},
         "entity_pages": {"filename": ["Ferry.txt", "Mill.txt"], "title": TITLES, "wiki_context": TEXTS},
         "search_results": {"title": [], "search_context": []}},
        TEXTS, None,
    ),
    "docs": ({"question": Q, "docs": TEXTS, "answers": [A]}, TEXTS, None),
    "a document": ({"question": Q, "document": "It opened 1887.", "answer": A}, ["It opened 1887."], None),
    "an index": ({"question": Q, "context": TEXTS, "answers": [A], "gold": 1}, TEXTS, (1,)),
}  # fmt: skip


def as_numpy(value):
    """As Arrow hands a nested value to pandas."""
    if isinstance(value, dict):
        return {key: as_numpy(item) for key, item in value.items()}
    if not isinstance(value, list):
        return value
    array = np.empty(len(value), object)
    for n, item in enumerate(value):
        array[n] = as_numpy(item)
    return array


def write_table(path, rows, spell=str):
    with path.open("w", encoding="utf-8", newline="") as file:
        cells = ([v if isinstance(v, str) else spell(v) for v in row.values()] for row in rows)
        csv.writer(file).writerows([rows[0], *cells])


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    book.active.append(["Questions"])
    sheet = book.create_sheet("Data")
    for cells in (["Exported today"], [], list(rows[0]), *(row.values() for row in rows)):
        sheet.append([int(v) if v == A else v if isinstance(v, str | int) else str(v) for v in cells])
    book.save(path)


def write_arrow(path, rows):
    table = pyarrow.Table.from_pylist(rows)
    with pyarrow.ipc.new_stream(str(path), table.schema) as writer:
        writer.write_table(table)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


CONTAINERS = {
    "jsonl": lambda path, rows: path.write_bytes(lines(rows)),
    "json": lambda path, rows: path.write_bytes(json.dumps(rows, indent=1).encode()),
    "columns": lambda path, rows: path.write_bytes(lines([{k: [row[k] for row in rows] for k in rows[0]}])),
    "gzip": lambda path, rows: path.write_bytes(gzip.compress(lines(rows))),
    "csv by Python": write_table,
    "csv by JSON": lambda path, rows: write_table(path, rows, json.dumps),
    "csv by NumPy": lambda path, rows: write_table(path, rows, lambda value: str(as_numpy(value))),
    "parquet": lambda path, rows: pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path),
    "arrow": write_arrow,
    "xlsx": write_workbook,
}


@pytest.fixture
def read(tmp_path):
    def write_and_read(rows, *columns, container="jsonl"):
        CONTAINERS[container](tmp_path / "q", rows)
        return read_questions(tmp_path / "q", ReadOptions(columns=Columns.parse(columns)))

    return write_and_read


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_in_each_container(read, shape, container):
    row, passages, gold = SHAPES[shape]
    found = [(q.question, list(q.context), q.answers, q.gold) for q in read([row] * 2, container=container)]
    assert found == [(Q, passages, (A,), gold)] * 2


@pytest.mark.parametrize("container", ["json", "csv by Python", "csv by NumPy"])
def test_hotpotqa_as_its_authors_give_it(read, container):
    context = [list(pair) for pair in zip(TITLES, SENTENCES, strict=True)]
    row = {"_id": "h", "question": Q, "answer": A, "supporting_facts": [["Mill", 0]], "context": context}
    [found] = read([row], container=container)
    assert (found.id, list(found.context), found.gold) == ("h", TITLED, (1,))


@given(
    st.lists(st.text("a1 '\"\\\n,[]é", max_size=30), max_size=8), st.sampled_from([str, repr]), st.booleans()
)
def test_a_list_that_numpy_printed_is_the_list(texts, spell, is_object):
    assert parse_cell(spell(np.array(texts, object if is_object else str))) == texts


def test_a_list_may_have_been_pasted_from_a_page():
    assert parse_cell("['a\xa0b',\xa0'c'\xa0'd']") == ["a\xa0b", "c", "d"]


def test_a_list_that_numpy_or_excel_shortened_is_refused(read):
    with pytest.raises(BadInputError, match="cut off"):
        read([{"question": Q, "contexts": str(TEXTS)[:-9]}], container="xlsx")
    with pytest.raises(BadInputError, match="shortened"):
        read([{"question": Q, "contexts": ["a"] * 1001}], container="csv by NumPy")


@pytest.mark.parametrize(
    "text", ["['Tis] a song", "[1] A note", '{"port": 80}', "[]; empty", "array(x) is a call"]
)
def test_a_passage_that_only_looks_like_a_list_is_a_passage(read, text):
    assert read([{"question": Q, "context": text}], container="csv by Python")[0].context == (text,)


@pytest.mark.parametrize("container", ["jsonl", "csv by NumPy", "parquet"])
@pytest.mark.parametrize(
    ("label", "is_unanswerable"),
    [
        ({"answers": {"text": [], "answer_start": []}}, True),
        ({"answer": "", "is_impossible": True}, True),
        ({"answer": A, "answerable": False}, True),
        ({"answer": A, "is_impossible": False}, False),
        ({"answer": ""}, False),
        ({"answers": ["No Answer Present."]}, True),
    ],
)
def test_unanswerable_is_not_unlabelled(read, container, label, is_unanswerable):
    [found] = read([{"question": Q, "context": "c", **label}], container=container)
    assert found.is_unanswerable == is_unanswerable


@pytest.mark.parametrize("container", ["jsonl", "csv by NumPy", "parquet"])
@pytest.mark.parametrize(
    ("row", "titles"),
    [
        ({"context": TEXTS, "titles": TITLES}, tuple(TITLES)),
        ({"context": TEXTS[1], "titles": "Mill"}, ("Mill",)),
        ({"context": CTXS}, tuple(TITLES)),
        ({"documents": [{"page_content": "c", "metadata": {"title": "Mill"}}]}, ("Mill",)),
        (SHAPES["MuSiQue"][0], tuple(TITLES)),
        (SHAPES["TriviaQA on the hub"][0], tuple(TITLES)),
        ({"ctxs": CTXS}, None),  # they are in the texts
        ({"context": TEXTS, "titles": ["", ""]}, None),
    ],
)
def test_titles_come_from_a_column_or_from_the_passages(read, container, row, titles):
    rows = [{"question": Q, **row}]
    assert read(rows, container=container)[0].titles == titles
    assert read(rows, "titles=", container=container)[0].titles is None


def test_titles_that_do_not_pair_with_the_passages_are_refused(read):
    with pytest.raises(BadInputError, match="line 1: it has 2 titles for 1 passages"):
        read([{"question": Q, "context": "c", "titles": TITLES}])


@pytest.mark.parametrize("container", ["jsonl", "csv by Python", "parquet"])
@pytest.mark.parametrize(
    "more",
    [{"body": TEXTS[1] + " It is red."}, {"evidence": TEXTS[1] * 2}, {"hits": [{"snippet": TEXTS[1] * 2}]},
     {"正文": "这座磨坊建于一八八七年，至今仍在星期天磨燕麦。"}],
)  # fmt: skip
def test_long_text_beside_no_passages_stops_the_file(read, container, more):
    rows, [name] = [{"question": Q, "answer": A, **more}], more
    with pytest.raises(BadInputError, match=f"long text in '{name}'.*--column context={name}"):
        read(rows, container=container)
    assert read(rows, "context=", container=container)[0].context is None
    assert read([rows[0] | {"context": "c"}], container=container)[0].context == ("c",)


@pytest.mark.parametrize("name", ["guides/mill.md", "How we run the mill on a day of rest.pdf", "Handbook"])
def test_a_documents_name_is_no_passage(read, name):
    [found] = read([{"question": Q, "document": name, "evidence": TEXTS[1] * 2, "response": TEXTS[1] * 2}])
    assert (found.context, found.document) == (None, name)


@pytest.mark.parametrize("container", ["jsonl", "csv by Python"])
def test_a_row_that_lacks_the_passages_of_the_others_is_never_a_whole_prompt(read, container):
    gaps = [{"context": None}, {}] if container == "jsonl" else [{"context": ""}]
    *lacking, empty, _ = read(
        [{"question": Q, **more} for more in (*gaps, {"context": []}, {"context": "c"})], container=container
    )
    assert {(row.context, row.for_index().context) for row in lacking} == {((), None)}
    assert empty.for_index().context == ()


def test_mrqas_header_is_no_row(read):
    qas = [{"qid": "a", "question": Q, "answers": [A], "detected_answers": [{"text": A}]}]
    [found] = read([{"header": {"dataset": "Mills"}}, {"context": "c", "qas": qas}])
    assert (found.id, found.context, found.answers) == ("a", ("c",), (A,))


def test_labels_of_every_kind(read):
    rows = [
        {"answer": False},
        {"answer": "MDCCCLXXXVII", "answer_aliases": [A]},
        {"answer_items": ["oats", "rye"], "kind": "list"},
    ]
    found = read([{"question": Q, **row} for row in rows])
    assert [row.answers for row in found] == [("no",), ("MDCCCLXXXVII", A), ("oats; rye",)]
    assert (found[2].answer_items, found[2].kind) == (("oats", "rye"), "list")


def test_a_row_that_lacks_its_ground_truth_is_not_scored_against_a_reply(read):
    rows = [{"question": Q, "answer": "No idea", **more} for more in ({}, {"ground_truth": A})]
    assert [row.answers for row in read(rows)] == [None, (A,)]


@pytest.mark.parametrize("container", ["jsonl", "csv by Python", "xlsx", "parquet"])
@pytest.mark.parametrize(
    ("more", "rivals", "choice"),
    [
        ({"context": "c", "reference": A, "ground_truth": "x"}, "'ground_truth'", "answers=reference"),
        ({"context": "c", "answer": "x", "reference": A}, "'answer' or 'reference'", "answers=reference"),
        ({"context": "c", "answer": "x", "gold": A}, "'gold' .* 'answer'", "answers=gold"),
        ({"passages": "c", "ctxs": "x", "answer": A}, "'passages' or 'ctxs'", "context=passages"),
        ({"retrieved_docs": "c", "answer": A}, "'retrieved_docs'", "context=Retrieved docs"),
    ],
)  # fmt: skip
def test_doubt_stops_the_file_until_a_column_is_chosen(read, container, more, rivals, choice):
    rows = [{"question": Q, **more}]
    with pytest.raises(BadInputError, match=f"{rivals}.*--column"):
        read(rows, container=container)
    assert [(row.context, row.answers) for row in read(rows, choice, container=container)] == [(("c",), (A,))]


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_names_can_be_mapped_and_are_told(read, container, caplog):
    caplog.set_level(logging.INFO)
    rows = [{"Nr": "x", "Frage": Q, "Text A": "a", "Text B": "b", "Lösung": A, "answer": "No idea"}]
    chosen = ("id=Nr", "question=Frage", "context=Text B", "context=Text A", "answers=Lösung")
    [found] = read(rows, *chosen, container=container)
    assert (found.id, found.question, found.context, found.answers) == ("x", Q, ("b", "a"), (A,))
    assert (
        "context from 'Text B', 'Text A'; answers from 'Lösung'; id from 'Nr'. Not used: 'answer'"
        in caplog.text
    )


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("answers=lable", "no such column, only 'question', 'label'"),
        ("label", "FIELD=NAME"),
        ("a=b", "one of"),
    ],
)
def test_a_wrong_column_option_is_named(read, option, cause):
    with pytest.raises(BadInputError, match=cause):
        read([{"question": Q, "label": A}], option)


def test_a_workbooks_merged_cells_numbers_and_dates(tmp_path):
    book = openpyxl.Workbook()
    for row in (["question", "context", "answer"], [Q, "c", 1887.0], [Q, None, datetime.date(1987, 5, 1)]):
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "q.xlsx")
    found = [(row.context, row.answers) for row in read_questions(tmp_path / "q.xlsx")]
    assert found == [(("c",), (A,)), (("c",), ("1987-05-01",))]


@pytest.mark.parametrize("container", ["gzip", "parquet", "arrow", "xlsx"])
def test_a_container_that_is_cut_off_says_so(tmp_path, container):
    CONTAINERS[container](path := tmp_path / "q", [SHAPES["old Ragas"][0]])
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(BadInputError, match="damaged"):
        read_questions(path)


def test_parquet_without_its_extra_names_the_extra(read, tmp_path, monkeypatch):
    read([{"question": Q}], container="parquet")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(BadInputError, match=r"triton-rag-pipeline\[parquet\]"):
        read_questions(tmp_path / "q")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_text_is_bounded_once_unpacked(tmp_path, pack):
    (path := tmp_path / "passage").write_bytes(pack(b"a" * 600))
    assert read_text(path, limit=600) == "a" * 600
    with pytest.raises(BadInputError, match="too large: there is room for 400 bytes"):
        read_text(path, limit=400)
