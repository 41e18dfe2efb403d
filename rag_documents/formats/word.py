"""Word's .docx, which Mammoth turns into HTML. Such a file has no fixed pages, so a place is a paragraph."""

import io
import re
import zipfile

import mammoth
from lxml import etree

from rag_documents.document import Document
from rag_documents.errors import DocumentError
from rag_documents.formats.html import read_html

MAX_UNPACKED = 64 << 20  # bytes of XML
_STYLES = "\n".join(
    [
        "p[style-name='Title'] => h1:fresh",
        "p[style-name^='toc '] => !",
        "p[style-name^='List Bullet'] => ul > li:fresh",
        "p[style-name='List Number'] => ol > li:fresh",
    ]
)
_OLD_CONTAINER = b"\xd0\xcf\x11\xe0"  # of .doc, and of any Office file with a password
_HIDDEN = "//w:r[w:rPr/w:vanish[not(@w:val='0' or @w:val='false')]]"
_PARAGRAPH = re.compile(r"<(?:p|h\d|li)\b[^>]*>(?!<p\b)")


def read(data: bytes, encoding: str | None) -> Document:
    if data.startswith(_OLD_CONTAINER):
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise DocumentError("it is encrypted. Save a copy without the password.")
        raise DocumentError("it is in an old Office format, such as .doc. Save it as .docx.")
    try:
        html = mammoth.convert_to_html(
            _as_shown(data),
            style_map=_STYLES,
            include_embedded_style_map=False,
            convert_image=mammoth.images.img_element(lambda image: {}),  # which opens none
        ).value
    except (DocumentError, MemoryError):
        raise
    except Exception as error:  # of zip, zlib, XML or Mammoth, which has no class of its own
        raise DocumentError(f"it is damaged, or is no Word file ({error}). Save it again as .docx.") from None
    numbered = _PARAGRAPH.sub("\n\\g<0>", html.replace("\n", " ")).replace("\n", "", 1)
    document = read_html(numbered, "paragraph")
    if not document.markdown and "<img" in html:
        raise DocumentError("it has only pictures, as a scanned file does. Run OCR on it first.")
    return document


def _as_shown(data: bytes) -> io.BytesIO:
    """The file's XML alone. Mammoth would read hidden text, and skip simple fields, such as references."""
    shown = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(shown, "w") as target:
        parts = [part for part in source.infolist() if part.filename.endswith((".xml", ".rels"))]
        if (size := sum(part.file_size for part in parts)) > MAX_UNPACKED:
            raise DocumentError(
                f"it is too large: it unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED:,}. Split it."
            )
        for part in parts:
            with source.open(part) as file:
                content = file.read(part.file_size)
            if b"w:vanish" in content or b"w:fldSimple" in content:
                root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
                for run in root.xpath(_HIDDEN, namespaces={"w": root.nsmap["w"]}):
                    run.getparent().remove(run)
                etree.strip_tags(root, "{*}fldSimple")
                content = etree.tostring(root)
            target.writestr(part.filename, content)
    return shown
