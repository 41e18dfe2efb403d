"""`--help` shows a flag as a flag."""

import sys

import pytest

from rag_pipeline.cli.main import main


@pytest.mark.parametrize(
    ("words", "flag"), [([], "--version"), (["extract"], "--strict"), (["build"], "--force")]
)
def test_a_flag_is_shown_with_no_value(monkeypatch, capsys, words, flag):
    monkeypatch.setattr(sys, "argv", ["rag-pipeline", *words, "--help"])
    with pytest.raises(SystemExit):
        main()
    shown = capsys.readouterr().out
    assert flag in shown
    assert "bool" not in shown.lower()
