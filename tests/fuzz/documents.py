"""Edits of a JSON document that leave it JSON, and so get past its parser."""

import json
import struct

ODD = [0, 1, -1, 2, 65, 0.5, 1e-320, 1e-30, 1e30, 1e308, -1e308, 2**63, None, "", "a", True, [], {}]
EDIT = struct.Struct("<HB")
"""Which item, and which odd value takes its place. Past those, it is removed or repeated."""


def places(node):
    for key in node if isinstance(node, dict) else range(min(len(node), 3)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def edited(text, edits):
    document, edits = json.loads(text), edits[: 4 * EDIT.size]
    for at, odd in EDIT.iter_unpack(edits[: len(edits) // EDIT.size * EDIT.size]):
        found, odd = list(places(document)), odd % (len(ODD) + 2)
        node, key = found[at % len(found)]
        if odd < len(ODD):
            node[key] = json.loads(json.dumps(ODD[odd]))
        elif odd == len(ODD) or isinstance(node, dict):
            del node[key]
        else:
            node.append(node[key])
    return json.dumps(document).encode()
