import random

import pytest
from markdown_it import MarkdownIt

from rag_documents.errors import DocumentError
from rag_documents.formats import read_document


def read(html):
    return read_document("page.html", html.encode() if isinstance(html, str) else html)


@pytest.mark.parametrize(
    ("html", "markdown"),
    [
        (
            "<h2>Fees<a href='#f'>¶</a></h2><p>It is <b>45</b>&nbsp;&euro;,\n  net.",
            "## Fees\n\nIt is 45 €, net.",
        ),
        (
            "<ol start=3><li>Lift<ul><li>gently<li>twice</ul><li>Turn</ol>",
            "3. Lift\n\n   - gently\n   - twice\n4. Turn",
        ),
        ("<ul><li>a</li><ul><li>b</li></ul></ul>", "- a\n\n  - b"),
        ("<pre>\nls *\n  ```\n</pre>", "````\nls *\n  ```\n````"),
        ("<p>Run <code>rm *_old</code> in 10<sup>3</sup> s.", "Run `rm *_old` in 10^3 s."),
        (
            "<a href='https://a.example/x y'>Portal</a> <a href=b.html>Next</a>",
            "[Portal](https://a.example/x%20y) Next",
        ),
        ("<dl><dt>Port<dd>8000<dt>Host<dd>any</dl>", "Port:\n8000\n\nHost:\nany"),
        ("Mill Lane<br>Leeds<br><br>Open daily", "Mill Lane  \nLeeds\n\nOpen daily"),
        ("<html><body><p>One</body></html><p>Two", "One\n\nTwo"),
        (
            "<table><tr><td><h1>Title</h1><p>Text<td>More<tr><td>a<td>b</table>",
            "# Title\n\nText\n\nMore\n\na\n\nb",
        ),
        (
            "<h3><button aria-controls=a>Why?</button></h3><div id=a hidden>Because.</div>",
            "### Why?\n\nBecause.",
        ),
        ("<header><h1>Fees</h1><p>From May.</header>", "# Fees\n\nFrom May."),
        (
            "<div class='has-sidebar'><p>Text with <a href=x>a link</a> in it.</div>",
            "Text with a link in it.",
        ),
        ("<meta charset=utf-8><title>T</title><nav>Home</nav><main><p>One</main><p>Two", "One\n\nTwo"),
        ("", ""),
    ],
    ids=range(15),
)
def test_structure_becomes_markdown(html, markdown):
    assert read(html).markdown == markdown


def test_a_table_has_one_heading_for_each_column_and_spans_are_filled():
    html = """<table><caption>Sales</caption>
        <tr><th rowspan=2>Region<th colspan=2>Units<tr><th>2023<th>2024
        <tr><td rowspan=2>North | East<td>1<td>2
        <tr><td>3<td><p>4<p>or 5</table>"""
    document = read(html)
    assert document.markdown.split("\n") == [
        "Sales",
        "",
        "| Region | Units 2023 | Units 2024 |",
        "| --- | --- | --- |",
        "| North \\| East | 1 | 2 |",
        "| North \\| East | 3 | 4 or 5 |",
    ]
    assert list(document.places[-2:]) == [3, 4]


def test_labels_and_values_get_no_headings():
    html = "<table><tr><th>Weight<td>3 kg<tr><th>Height<td>40 cm</table>"
    assert read(html).markdown == "|  |  |\n| --- | --- |\n| Weight | 3 kg |\n| Height | 40 cm |"


@pytest.mark.parametrize(
    "unread",
    [
        "<!-- 14 days -->",
        "<script>days = 14</script><style>p {width: 14px}</style><template>14</template>",
        "<nav>14</nav><div role=navigation>14</div>",
        "<header>Shop 14</header><footer>Since 1914</footer><div id=footer>14</div>",
        "<ul class=main-menu><li><a href=/>Top 14</a></ul>",
        "<p hidden>14<p style='display: none'>14",
        "<del>14</del><s>14</s>",
        "<div class=cookie-banner>14 partners</div>",
        "<img src=14.png><iframe src=14.html>14</iframe>",
    ],
    ids=range(9),
)
def test_what_is_not_the_content_is_dropped(unread):
    assert read(f"<body>{unread}<p>Within 45 days.</p>{unread}").markdown == "Within 45 days."


def test_each_block_has_its_line_in_a_file_of_any_length():
    document = read(
        "<title>The\ntitle</title>\n<p>\nOne<script>\n\n</script></p>Two" + "\n" * 70_000 + "<p>Three"
    )
    found = dict(zip(document.markdown.split("\n"), document.places, strict=True))
    assert (document.title, found["One"], found["Two"], found["Three"]) == ("The title", 4, 6, 70_006)


def test_the_declared_encoding_is_used():
    assert read("<meta charset=windows-1250><p>Łódź".encode("cp1250")).markdown == "Łódź"


def test_text_that_looks_like_markdown_stays_text():
    draw, parser = random.Random(1), MarkdownIt().enable(["table", "strikethrough"])
    pieces = [*"*_`#>-+|=\\[]()!~:. ", "1.", "1)", "word", "a_b", "<b>", "&amp;", "---", "](x)"]
    for _ in range(1000):
        text = " ".join("".join(draw.choices(pieces, k=draw.randint(1, 7))).split())
        tokens = parser.parse(read(f"<p>{text.replace('&', '&amp;').replace('<', '&lt;')}").markdown)
        assert [token.type for token in tokens] == ["paragraph_open", "inline", "paragraph_close"] * bool(
            text
        )
        assert "".join(child.content for token in tokens for child in token.children or ()) == text


@pytest.mark.parametrize("depth", [1000, 5000])
def test_a_page_too_deep_to_read_is_named_and_not_cut_short(depth):
    with pytest.raises(DocumentError, match="nested hundreds deep"):
        read("<div>" * depth + "text")
