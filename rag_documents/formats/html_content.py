"""Which elements of a page are not its content: what no reader sees, and what every page of a site has."""

import re

from rag_documents.formats.html_blocks import HEADINGS, Element

# Not <head> itself: on a page that leaves out <body>, lxml keeps <main> and its like in there.
_NEVER = {"title", "script", "style", "template", "noscript", "svg", "iframe", "object", "canvas"}
_NEVER |= {"audio", "video", "select", "textarea", "nav", "search", "dialog", "del", "s", "strike"}
_ROLES = {"navigation", "search", "contentinfo", "menu", "menubar", "dialog", "alertdialog", "doc-toc"}
_HIDDEN = re.compile(
    r"display *: *none|visibility *: *hidden|text-decoration[^;]*line-through", re.IGNORECASE
)
# A class or an id, on pages that are older than <nav>. It counts only where the text is mostly links.
_NAVIGATION = re.compile(r"nav|menu|breadcrumb|sidebar|\btoc\b|pagination|skip|header|footer", re.IGNORECASE)
_FRAME = re.compile(
    r"(?:^| )(?:nav(?:header|footer)|(?:site[-_]|page[-_])?footer|site[-_]header|masthead"
    r"|cookie[-_](?:banner|notice|consent|bar))(?: |$)",
    re.IGNORECASE,
)
_SECTIONS = ("main", "article", "section", "table", "blockquote", "figure")


def left_out(root: Element) -> set[Element]:
    mains = root.xpath("//main | //*[@role='main']")
    around_content = {
        above
        for found in (*mains, *root.iter("body", "article"))
        for above in (found, *found.iterancestors())
    }
    in_main = {element for main in mains for element in main.iter()}
    # A tab or a folded answer is hidden only until it is clicked.
    opened = {name for names in root.xpath("//@aria-controls") for name in names.split()}
    dropped: set[Element] = set()
    for element in root.iter("*"):
        tag, role = element.tag, element.get("role")
        names = f"{element.get('class', '')} {element.get('id', '')}"
        is_hidden = element.get("hidden") not in (None, "until-found") or _HIDDEN.search(
            element.get("style", "")
        )
        if tag in _NEVER or role in _ROLES:
            dropped.add(element)
        elif element in around_content:
            continue
        elif (
            (is_hidden and role != "tabpanel" and element.get("id") not in opened)
            or (tag == "button" and not _is_label(element))
            or (tag == "a" and element.get("href", "").startswith("#") and _words(element) in set("¶#§↑↩🔗"))
            or (tag == "aside" and mains and element not in in_main)
            or (_NAVIGATION.search(names) and _is_mostly_links(element))
        ):
            dropped.add(element)
        elif (
            (tag in ("header", "footer") or role == "banner" or _FRAME.search(names))
            and element not in in_main
            and next(element.iterancestors(*_SECTIONS), None) is None
        ):
            # A header with the page's own heading is its opening, and not the site's.
            dropped |= {element} if element.find(".//h1") is None else set(element.iter("ul"))
    return dropped


def _is_label(button: Element) -> bool:
    """Of a tab or a folded section, such as a question in a list of them."""
    is_switch = {"aria-controls", "aria-expanded"} & set(button.attrib)
    return bool(is_switch) or next(button.iterancestors(*HEADINGS), None) is not None


def _is_mostly_links(element: Element) -> bool:
    if element.tag in HEADINGS or next(element.iterancestors("p", *HEADINGS), None) is not None:
        return False
    linked = sum(len(_words(link)) for link in element.iter("a") if link.get("href"))
    return element.find(".//h1") is None and linked > 0.6 * len(_words(element))


def _words(element: Element) -> str:
    return "".join("".join(element.itertext()).split())
