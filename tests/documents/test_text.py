import pytest

from rag_documents.errors import DocumentError
from rag_documents.text import decode


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Kto zbudował most? Most zbudował Łukasz Żółć w 1887 roku.", "cp1250"),
        ("Мост открыли в 1887 году.", "cp1251"),
        ("The fee is €5.", "cp1252"),
        ("It costs £5 – “cheap”.\r\n", "cp1252"),
        ("橋は1887年に開通しました。", "cp932"),
        ("Green tea is steamed.", "utf-16-le"),
        ("Green tea is steamed.", "utf-16"),
        ("Malmö", "utf-8-sig"),
        ("a " * 150_000 + "Malmö", "utf-8"),
        ("", "utf-8"),
    ],
    ids=range(10),
)
def test_the_encoding_is_detected(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_a_named_encoding_is_used_and_loses_its_mark():
    assert decode("Malmö".encode("mac-roman"), "mac-roman") == "Malmö"
    assert decode("Malmö".encode("utf-8-sig"), "utf-8") == "Malmö"


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (bytes(range(256)), None, "not text in any known encoding"),
        (b"one\ntw\xf6", "utf-8", "the byte 0xf6 on line 2 is not utf-8"),
        (b"one", "klingon", "--encoding klingon is unknown"),
    ],
)
def test_what_is_not_text_is_refused(data, encoding, cause):
    with pytest.raises(DocumentError, match=cause):
        decode(data, encoding)
