import io

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from PIL import Image

from rag_documents.errors import DocumentError
from rag_documents.formats import read_document, word


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def test_headings_lists_and_tables_are_kept_and_headers_and_comments_are_not():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.sections[0].footer.paragraphs[0].text = "Page 1"
    document.add_heading("Handbook", 0)
    document.add_heading("Leave", 2)
    document.add_comment(document.add_paragraph("Ask first.").runs, "Is that so?")
    for text, style in [("Open it", "List Number"), ("Sign it", "List Number"), ("A pen", "List Bullet")]:
        document.add_paragraph(text, style)
    table = document.add_table(2, 2)
    for cell, text in zip(table._cells, ["Grade", "Days", "Junior", "27"], strict=True):
        cell.text = text
    read = read_document("a.docx", saved(document))
    assert read.unit == "paragraph"
    assert [line for line in zip(read.places, read.markdown.split("\n"), strict=True) if line[1]] == [
        (1, "# Handbook"),
        (2, "## Leave"),
        (3, "Ask first."),
        (4, "1. Open it"),
        (5, "2. Sign it"),
        (6, "- A pen"),
        (7, "| Grade | Days |"),
        (7, "| --- | --- |"),
        (9, "| Junior | 27 |"),
    ]


def test_the_text_is_what_word_shows_with_changes_accepted():
    document = docx.Document()
    runs = """<w:r><w:t xml:space="preserve">Within </w:t></w:r>
        <w:del><w:r><w:delText>14</w:delText></w:r></w:del><w:ins><w:r><w:t>45</w:t></w:r></w:ins>
        <w:r><w:rPr><w:vanish/></w:rPr><w:t>, or 99</w:t></w:r>
        <w:r><w:rPr><w:strike/></w:rPr><w:t>0</w:t></w:r>
        <w:fldSimple w:instr="DOCPROPERTY Unit">
        <w:r><w:t xml:space="preserve"> days</w:t></w:r></w:fldSimple>"""
    document.element.body.insert(0, parse_xml(f"<w:p {nsdecls('w')}>{runs}</w:p>"))
    assert read_document("a.docx", saved(document)).markdown == "Within 45 days"


def _pictures():
    Image.new("L", (9, 9)).save(picture := io.BytesIO(), "PNG")
    (document := docx.Document()).add_picture(picture)
    return saved(document)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: saved(docx.Document())[:900], "it is damaged"),
        (lambda: b"", "it is damaged"),
        (lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "it is encrypted"),
        (lambda: b"\xd0\xcf\x11\xe0" + "WordDocument".encode("utf-16-le"), "old Office format"),
        (_pictures, "only pictures"),
    ],
)
def test_a_file_that_cannot_be_read_has_its_cause(make, cause):
    with pytest.raises(DocumentError, match=cause):
        read_document("a.docx", make())


def test_the_limit_is_on_what_a_file_unpacks_to(monkeypatch):
    data = saved(docx.Document())
    monkeypatch.setattr(word, "MAX_UNPACKED", 2 * len(data))
    with pytest.raises(DocumentError, match="it is too large: it unpacks to"):
        read_document("a.docx", data)
