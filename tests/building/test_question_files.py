"""`build` reads its question files with --column and --encoding, as the other commands do."""

import dataclasses

from rag_evaluation.questions import Question
from rag_generator.bundle.loading import BUNDLE_PATH, read_manifest
from tests.support.building import arguments, as_fp32, quick_options
from tests.support.question_files import write_questions
from tests.support.rollouts import run
from tests.support.tiny_models import ANY_LOSS

COLUMNS = ("--column", "question=Ask", "--column", "context=Body", "--column", "answers=Label")


def test_other_columns_in_another_encoding_give_the_clean_files_build(tmp_path):
    options, passage = quick_options(tmp_path), "The old bridge in Győr opened in 1901 and is made of iron."
    write_questions(options.calibration, [Question(1, "What is it made of?", (passage,))])
    write_questions(options.evaluation, [Question(1, "Where is it?", (passage,), ("Győr",))])
    clean = run(*arguments(options), *ANY_LOSS)
    assert clean.returncode == 0, clean.stderr

    files = {"calibration": tmp_path / "unlabelled.csv", "evaluation": tmp_path / "labelled.csv"}
    files["calibration"].write_text(f"Ask,Body\nWhat is it made of?,{passage}\n", "cp1250")
    files["evaluation"].write_text(f"Ask,Body,Label\nWhere is it?,{passage},Győr\n", "cp1250")
    other = dataclasses.replace(options, out=tmp_path / "other", **files)
    result = run(*arguments(other), *ANY_LOSS, *COLUMNS, "--encoding", "cp1250")
    assert result.stdout == clean.stdout, result.stderr
    assert read_manifest(other.out / BUNDLE_PATH) == read_manifest(options.out / BUNDLE_PATH)


def test_they_are_refused_where_there_is_no_question_file(tmp_path):
    options = as_fp32(quick_options(tmp_path))
    for words in (COLUMNS, ("--encoding", "cp1250")):
        result = run(*arguments(options), *words)
        assert result.returncode == 2 and "Give --calibration or --eval" in result.stderr
