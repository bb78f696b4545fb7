"""Runs a manual's examples, and checks the values that they show.

In Python, a line that is only an expression shows its value if its comment is a literal, or ends in
"about" and a literal. A float must agree to the digits that are shown:

    stream.count  # 1000
    fit.atoms  # the dry days: about {0.0: 0.7}
"""

import ast
import io
import json
import os
import re
import subprocess
import tokenize
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np

from tests.programs import program
from tests.server import DENSIO, environment

ROOT = Path(__file__).parents[1]
PAGES = {
    path.name: path.read_text("utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
}


def blocks(page, language, pages=PAGES):
    return re.findall(rf"^```{language}\n(.*?)^```", pages[page], re.MULTILINE | re.DOTALL)


def shown_reply(page, example, pages=PAGES):
    """A JSON block straight after a command shows its reply."""
    found = re.search(re.escape(example) + r"```\s*```json\n(.*?)```", pages[page], re.DOTALL)
    return found and json.loads(found[1])


def run_shell(script, server, folder):
    """Returns what it prints. Any command that fails, or gets an error status, fails it."""
    script = script.replace("localhost:8000", server.url).replace(".venv/bin/", "")
    script = script.replace("curl ", f"{program('curl')} -sf --noproxy '*' ")
    path = f"{Path(DENSIO).parent}{os.pathsep}{os.environ['PATH']}"
    env = environment(url=server.url) | {"PATH": path}
    command = ["bash", "-eo", "pipefail", "-c", script]
    return subprocess.check_output(command, env=env, cwd=folder, text=True)


def run_example(source):
    """Returns the names that the example defines, and how many shown values were checked."""
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = {t.start[0]: t.string.lstrip("# ") for t in tokens if t.type == tokenize.COMMENT}
    names, checked = {}, 0
    for statement in ast.parse(source).body:
        comment = comments.get(statement.end_lineno, "")
        shown = _literal(comment) if isinstance(statement, ast.Expr) else None
        if shown is None:
            exec(compile(ast.Module([statement], []), "<example>", "exec"), names)
            continue
        value = eval(compile(ast.Expression(statement.value), "<example>", "eval"), names)
        assert _agrees(value, *shown), f"{ast.unparse(statement)} is {value!r}, not {comment}"
        checked += 1
    return names, checked


def _literal(comment):
    """The literal's syntax tree and its text, which has the digits of its floats."""
    for text in comment, comment.rpartition("about ")[2]:
        with suppress(SyntaxError, ValueError):
            ast.literal_eval(text)
            return ast.parse(text, mode="eval").body, text
    return None


def _agrees(value, node, text):
    if isinstance(node, ast.Tuple | ast.List):
        pairs = zip(value, node.elts, strict=False)
        return len(value) == len(node.elts) and all(_agrees(*pair, text) for pair in pairs)
    if isinstance(node, ast.Dict):
        shown = dict(zip(map(ast.literal_eval, node.keys), node.values, strict=True))
        return value.keys() == shown.keys() and all(
            _agrees(value[k], shown[k], text) for k in shown
        )
    shown = ast.literal_eval(node)
    if isinstance(shown, float):
        last_digit = 10.0 ** Decimal(ast.get_source_segment(text, node)).as_tuple().exponent
        return bool(np.abs(value - shown) <= last_digit / 2)
    return bool(value == shown)
