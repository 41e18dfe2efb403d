"""The LangChain and Haystack examples, against the real server."""

import runpy
import sys

import pytest

from tests.support.commands import run
from tests.support.needs import ROOT

QUIET = {"HAYSTACK_TELEMETRY_ENABLED": "False", "LANGSMITH_TRACING": "false"}
# With ours made unimportable, which shows that HTTP is all that they need.
WITHOUT_OUR_CODE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["rag_pipeline", "generator", "extractor", "tritonclient"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


@pytest.fixture
def example(monkeypatch):
    for name, value in QUIET.items():
        monkeypatch.setenv(name, value)
    return lambda framework: runpy.run_path(str(ROOT / "examples" / f"with_{framework}.py"))


@pytest.mark.parametrize("framework", ["langchain", "haystack"])
def test_the_script_prints_the_answer_and_its_document(server, framework):
    script = ROOT / "examples" / f"with_{framework}.py"
    result = run("-c", WITHOUT_OUR_CODE, script, server.url, command=[sys.executable], env=QUIET)
    assert result.stdout == "ok: July 2000\nfrom bridge.md, characters 49 to 58\n", result.stderr


def test_langchain_maps_source_to_the_document_and_an_empty_retrieval_to_none(server, example):
    names = example("langchain")
    reader, documents = names["reader"](server.url), names["DOCUMENTS"]
    found = reader.invoke({"question": "Near which city does the bridge end?", "documents": documents})
    _, start, end = found["source"]
    assert found["document"].page_content[start:end] == found["text_output"] == "Malmö"
    nothing = reader.invoke({"question": "When?", "documents": []})
    assert (nothing["status"], nothing["document"]) == ("no_answer", None)


def test_haystack_maps_source_to_the_document_and_an_empty_retrieval_to_none(server, example):
    names = example("haystack")
    reader, documents = names["Reader"](server.url), names["DOCUMENTS"]
    [found] = reader.run("Near which city does the bridge end?", documents)["answers"]
    assert found.document.content[found.document_offset.start : found.document_offset.end] == "Malmö"
    [nothing] = reader.run("When?", [])["answers"]
    assert (nothing.data, nothing.document, nothing.score) == (None, None, 0)
