"""Passage and contract files, however they were saved."""

import codecs
import gzip
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_evaluation.files.text import read_text, read_toml_text
from rag_generator.bundle.contract import parse_contract
from rag_generator.errors import BadInputError

TEXT = "The Øresund Bridge – “a café in Malmö”, £5 or €6.\n\nIt’s 8 km long.\n"


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (tmp_path / "file.txt").write_bytes(data)
        return tmp_path / "file.txt"

    return save


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (b"", "cp1252"),
        (b"", "utf-16-le"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF8 * 2, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (codecs.BOM_UTF32_LE, "utf-32-le"),
    ],
)
def test_every_ordinary_encoding_gives_the_same_text(saved, mark, encoding, line_end):
    assert read_text(saved(mark + TEXT.replace("\n", line_end).encode(encoding))) == TEXT


@pytest.mark.parametrize(
    "text",
    ["«Ça y est», dit l’œil…", "Größe: 3 m², „weiß“", "¿Qué año?¡Sí!", "São João: informação",
     "Þórður á Ísafirði", "Škoda™ d´Arc © n°5",
     "A\xa0é\xa0à\xa0b", "Džemal and Anže"],
)  # fmt: skip
def test_western_text_is_read_in_either_encoding(saved, text):
    assert read_text(saved(text.encode())) == read_text(saved(text.encode("cp1252"))) == text


@given(st.text(st.characters(codec="utf-8", exclude_categories=["Cc", "Cf"]), max_size=40))
def test_utf8_is_never_taken_for_anything_else(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.txt").write_bytes(f"- {text}".encode())
    assert read_text(path) == f"- {text}"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Мост открылся в июле", "cp1251"),
        ("橋は二千年に開通した", "shift_jis"),
        ("Kdo postavil mlýn? Postavil ho Jiří Dvořák u řeky.", "cp1250"),
        ("Kto zbudował młyn? Zbudował go Łukasz Żółć.", "cp1250"),
    ],
)
def test_other_code_pages_need_no_option(saved, text, encoding):
    assert read_text(saved(text.encode(encoding))) == text


def test_an_encoding_can_be_named(saved):
    assert read_text(saved("a café".encode("mac_roman")), "mac_roman") == "a café"


@pytest.mark.parametrize(
    ("encoding", "cause"), [("klingon", "klingon is unknown"), ("utf-8", "line 2: .*0xe9")]
)
def test_a_wrong_encoding_is_named(saved, encoding, cause):
    with pytest.raises(BadInputError, match=cause):
        read_text(saved(b"A\ncaf\xe9"), encoding)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.encode("utf-16")[:-1], "cut off"),
        (TEXT.encode() * 200 + "added later".encode("utf-16-le"), "one known encoding"),
        (b"PK\x03\x04....", "Excel or Word"),
        (b"%PDF-1.7", "a PDF"),
        (gzip.compress(b"text")[:-5], "damaged gzip"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\0\0\0\x01", "not text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_named(saved, data, cause):
    with pytest.raises(BadInputError, match=cause):
        read_text(saved(data))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("before", [(1 << 19) - 2, (1 << 20) - 1, 3 << 20])
def test_the_first_accent_may_come_anywhere(saved, encoding, before):
    text = "a" * before + "é€ and so on"
    assert read_text(saved(text.encode(encoding))) == text


def test_a_passage_about_encodings_does_not_choose_its_own(saved):
    text = "The café's page says charset=windows-1252 in its head, which is an old habit.\n" * 9
    assert read_text(saved(text.encode())) == text


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    for path in (tmp_path / "absent.txt", tmp_path):
        with pytest.raises(BadInputError, match=f"Cannot read {path}"):
            read_text(path)


def test_a_pipe_is_read_like_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=(TEXT.encode("utf-16"),)).start()
    assert read_text(pipe) == TEXT


def test_a_passage_keeps_its_own_code_fence(saved):
    assert read_text(saved(b"```\ncode\n```\n")) == "```\ncode\n```\n"


def test_a_contract_pasted_from_a_page_keeps_its_strings(saved):
    pasted = '```toml\r\n[extraction]  # it\'s\r\ndelimiters\xa0=\xa0["Réponse\xa0:"]\r\n```\r\n'
    contract = parse_contract(read_toml_text(saved(pasted.encode("utf-16"))))
    assert list(contract.extraction.delimiters) == ["Réponse\xa0:"]
