import io
import re

import psutil
import pytest
from PIL import Image as Picture
from reportlab.lib.styles import getSampleStyleSheet
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import Image, PageBreak, Paragraph, SimpleDocTemplate, Spacer, Table

from rag_documents.cutting import passages_of
from rag_documents.errors import DocumentError
from rag_documents.formats import pdf, read_document
from rag_documents.manifest import IndexManifest

STYLES = getSampleStyleSheet()
GRID = [("GRID", (0, 0), (-1, -1), 0.5, "black"), ("FONT", (0, 0), (-1, 0), "Helvetica-Bold")]


def text(words, style="BodyText", **options):
    return Paragraph(words, STYLES[style], **options)


def scan():
    Picture.effect_noise((60, 80), 50).save(file := io.BytesIO(), "PNG")
    return Image(file, 430, 660)


def written(*story, footer=None, **options):
    def frame(canvas, document):
        if footer:
            canvas.setFont("Helvetica", 9)
            canvas.drawString(72, 805, "Acme Ltd, confidential")
            canvas.drawString(72, 30, footer(document.page))

    SimpleDocTemplate(file := io.BytesIO(), **options).build(list(story), frame, frame)
    return file.getvalue()


def lines_of(data):
    document = read_document("a.pdf", data)
    assert document.unit == "page"
    return [line for line in zip(document.places, document.markdown.split("\n"), strict=True) if line[1]]


@pytest.mark.parametrize(
    "footer",
    ["Page {} of 3".format, "- {} -".format, lambda page: f"{['Leave', 'Keys', 'Pay'][page - 1]} {page}"],
)
def test_headings_steps_and_tables_are_kept_with_their_pages_and_running_lines_are_not(footer):
    data = written(
        text("Handbook", "Title"),
        text("Leave", "Heading2"),
        text("Staff get more leave as they rise through the grades."),
        Spacer(1, 9),
        Table(
            [["Grade", "Days", "Notice"], ["Junior", "27", "1 month"], ["Senior", "30", "3 months"]],
            style=GRID,
        ),
        PageBreak(),
        text("Keys", "Heading2"),
        text("To get a key to the side door of the building:"),
        text("Fill in the form.", bulletText="1."),
        text("Hand it to <b>the porter</b>.", bulletText="2."),
        PageBreak(),
        text("Pay", "Heading2"),
        text("Pay comes on the last working day of each month."),
        footer=footer,
    )
    assert lines_of(data) == [
        (1, "# Handbook"),
        (1, "## Leave"),
        (1, "Staff get more leave as they rise through the grades."),
        (1, "| Grade | Days | Notice |"),
        (1, "| --- | --- | --- |"),
        (1, "| Junior | 27 | 1 month |"),
        (1, "| Senior | 30 | 3 months |"),
        (2, "## Keys"),
        (2, "To get a key to the side door of the building:"),
        (2, "1. Fill in the form."),
        (2, "2. Hand it to the porter."),
        (3, "## Pay"),
        (3, "Pay comes on the last working day of each month."),
    ]


@pytest.mark.parametrize("repeated", [0, 1])
def test_a_table_runs_on_over_pages_and_loses_no_row_in_the_margins(repeated):
    rows = [["Name", "Weight", "Price"], *([f"Part {n}", f"{3 * n} kg", f"${7 * n}"] for n in range(160))]
    found = lines_of(written(Table(rows, 90, style=GRID, repeatRows=repeated), topMargin=20, bottomMargin=20))
    del found[1]
    assert [line for _, line in found] == [f"| {' | '.join(row)} |" for row in rows]
    assert found[-1][0] == 4


def test_pages_that_differ_only_in_their_numbers_lose_nothing():
    story = [
        part
        for number in range(1001, 1006)
        for part in (
            text(f"Invoice {number}"),
            Spacer(1, 30),
            text(f"It is for {3 * number} euros."),
            PageBreak(),
        )
    ]
    markdown = read_document("a.pdf", written(*story, topMargin=20)).markdown
    assert re.findall(r"\d+", markdown) == [str(n * number) for number in range(1001, 1006) for n in (1, 3)]


def test_a_book_loses_its_contents_and_its_author_heads_no_chapter():
    names = ["Leave", "Keys", "Pay", "Travel", "Tools"]
    chapters = [(PageBreak(), text(name, "Heading3"), text(f"All about {name}. " * 9)) for name in names]
    data = written(
        *(
            text("Handbook", "Title"),
            text("First edition", "Heading2"),
            Spacer(1, 50),
            text("Acme", "Heading2"),
        ),
        *(PageBreak(), text("Contents", "Heading3")),
        *(text(f"{name} {'. ' * 30} {page}") for page, name in enumerate(names, start=3)),
        *(part for chapter in chapters for part in chapter),
    )
    passages = passages_of(read_document("a.pdf", data), "a.pdf")
    assert [(one.title, one.places[0]) for one in passages] == [
        ("Handbook", 1),
        *((f"Handbook > {name}", page) for page, name in enumerate(names, start=3)),
    ]


def test_a_header_that_names_each_section_goes_and_monospaced_words_stay_in_their_sentence():
    canvas = Canvas(file := io.BytesIO())
    for section in ("LEAVE", "KEYS", "PAY"):
        for font, across, up, words in [
            ("Times-Italic", 72, 805, "CHAPTER 1. STAFF"),
            ("Times-Italic", 450, 805, section),
            (
                "Times-Roman",
                72,
                700,
                "The form that every member of staff needs is at https://staff.example.",
            ),
            ("Courier", 72, 688, "org/forms/all-staff"),
        ]:
            canvas.setFont(font, 10)
            canvas.drawString(across, up, words)
        canvas.showPage()
    canvas.save()
    sentence = "The form that every member of staff needs is at https://staff.example.org/forms/all-staff"
    assert lines_of(file.getvalue()) == [(page, sentence) for page in (1, 2, 3)]


def test_the_contents_of_a_box_are_kept():
    items = [f"Part {letter} {count}" for letter, count in zip("ABCDEF", [1, 1, 2, 4, 8, 12], strict=True)]
    markdown = read_document("a.pdf", written(text("Contents", "Heading2"), *map(text, items))).markdown
    assert all(item in markdown for item in items)


def test_a_sentence_runs_on_over_a_page_and_its_footer():
    words = " ".join(f"word{number}" for number in range(900))
    found = read_document("a.pdf", written(text(words), footer="Page {}".format))
    assert found.markdown.replace("\n", " ") == words and list(found.places) == [1, 2]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: written(scan(), PageBreak(), scan()), "it is scanned"),
        (lambda: written(text("Secret."), encrypt="password"), "it is encrypted"),
        (lambda: written(text("Cut off."))[:600], "it is damaged"),
        (lambda: b"Not found", "does not start as a PDF does"),
    ],
)
def test_a_file_that_cannot_be_read_has_its_cause(make, cause):
    with pytest.raises(DocumentError, match=cause):
        read_document("a.pdf", make())


def test_too_many_pages_are_refused_and_not_cut_off(monkeypatch):
    pdf._parser()
    monkeypatch.setattr(pdf, "MAX_PAGES", 1)
    with pytest.raises(DocumentError, match="it has 2 pages, and the limit is 1"):
        read_document("a.pdf", written(text("One."), PageBreak(), text("Two.")))


def test_a_scanned_page_is_named_on_every_run_and_the_others_are_read(indexed):
    files = {"a.pdf": written(text("The rent is 900."), PageBreak(), scan())}
    first = indexed(files)
    for manifest in map(IndexManifest.read, (first, indexed(files, first))):
        assert manifest.passage_count == 1 and manifest.unread["a.pdf"].startswith("page 2 is scanned")


def test_a_crash_of_the_parser_loses_one_file_and_the_working_folder_is_not_imported(tmp_path, monkeypatch):
    data = written(text("Still here."))
    assert lines_of(data) == [(1, "Still here.")]
    (tmp_path / "liteparse.py").write_text("raise SystemExit", encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    (worker,) = (child for child in psutil.Process().children() if "liteparse._pool" in child.cmdline())
    worker.kill()
    with pytest.raises(DocumentError, match="it is damaged"):
        lines_of(data)
    assert lines_of(data) == [(1, "Still here.")]
