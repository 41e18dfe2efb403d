"""Runs the `console` and `pycon` blocks of the README and the manual, and follows their links."""

import doctest
import os
import re
from importlib.metadata import version

import pytest

from tests.support.commands import COMMAND, run
from tests.support.needs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        pytest.param(block, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, block in enumerate(
            re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text("utf-8"))
        )
    ]


def aimed_at(server, text):
    return text.replace("127.0.0.1:8000", server.url[7:]).replace("127.0.0.1:8001", server.grpc_address)


@pytest.mark.parametrize("block", blocks("console"))
def test_a_command_prints_what_is_shown(block, server, repository, grounded_repository, tmp_path):
    """The tests' repository stands in for the ones that `make` and `ask` would build first."""
    (tmp_path / "rag-pipeline").mkdir()
    (tmp_path / "rag-pipeline" / f"default-{version('triton-rag-pipeline')}").symlink_to(repository)
    env = {
        "PATH": f"{COMMAND.parent}{os.pathsep}{os.environ['PATH']}",
        "XDG_CACHE_HOME": str(tmp_path),
        "OUT": str(repository),
        "MAKEFLAGS": "--silent",
    }
    block = block.replace("--repository model_repository", f"--repository {grounded_repository}")
    for session in re.split(r"(?m)^\$ ", aimed_at(server, block))[1:]:
        command, shown = re.fullmatch(r"(?s)((?:[^\n]*\\\n)*[^\n]*)\n(.*)", session).groups()
        result = run("-o", "pipefail", "-c", command, command=["bash"], cwd=ROOT, env=env)
        assert result.returncode == 0, result.stderr
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(shown, result.stdout, flags), result.stdout


@pytest.mark.parametrize("block", blocks("pycon"))
def test_python_prints_what_is_shown(block, server):
    example = doctest.DocTestParser().get_doctest(aimed_at(server, block), {}, "manual", None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried
    assert not failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_and_named_file_is_there(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text("utf-8"))
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.+)", target.read_text("utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]
    for path in re.findall(
        r"`((?:docker|examples|tests|rag_(?!t5)\w+|build_engines|requirements)/[\w./-]*)`", text
    ):
        assert (ROOT / path).exists(), path
