"""Lists that were written into one cell: as JSON, by Python, or by NumPy, which leaves out the commas."""

import ast
import json
import re
import warnings
from typing import Any

from rag_evaluation.files.raw_rows import RowError

_CALL = r"(?:array|list|(?:np|numpy)\.\w+)\("
_START = re.compile(rf"""(?:\[\s*)+(?:["'\]]|\{{\s*["']|{_CALL}|(?:None|nan)\b)|array\(\[|\{{\s*["']""")
_NUMBERS = re.compile(r"\[\s*-?[\d.]+(?:\s+-?[\d.]+)+\s*\]")
# The end of an item, and the gap after it where another item starts with no comma between.
_ITEM = re.compile(r"""('(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[\w.]++|[\]})])(\s++(?=['"\[{\w.-]))?|\s""")
_BETWEEN_TEXTS = re.compile(r"""['"],?\s++['"]""")


def parse_cell(cell: str) -> Any:
    """The list or object that `cell` spells. Any other cell comes back as it is."""
    if _NUMBERS.fullmatch(cell):
        return [number.removesuffix(".") for number in cell[1:-1].split()]
    if _START.match(cell):
        for parse in (json.loads, _python_value):
            try:
                return parse(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
        if cell.startswith(("['", '["')) and not cell.endswith("]") and _BETWEEN_TEXTS.search(cell):
            raise RowError("a list is cut off, as Excel cuts a long cell; export the file as JSON Lines.")
    return cell


def _python_value(cell: str) -> Any:
    """Nothing in the cell is run. Python alone would fuse `['a' 'b']` into `['ab']`."""
    with warnings.catch_warnings(action="ignore"):  # about backslashes
        source = _ITEM.sub(lambda match: (match[1] or " ") + ("," if match[2] else ""), cell)
        tree = ast.parse(source, mode="eval")
    return ast.literal_eval(_Plain().visit(tree))


class _Plain(ast.NodeTransformer):
    """Unwraps array([...], dtype=object) and np.str_('a'), and reads nan as missing."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_wrapper = node.args and re.fullmatch(_CALL, f"{ast.unparse(node.func)}(")
        return self.visit(node.args[0]) if is_wrapper else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Constant(None) if node.id == "nan" else node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if node.value is Ellipsis:
            raise RowError("a list was shortened with '...' when it was saved; export it as JSON Lines.")
        return node
