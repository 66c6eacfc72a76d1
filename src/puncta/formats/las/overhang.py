"""Keeps COPC valid once its points are rounded, which takes some of them just out of their node.

Such a point stops at the node's face. That lies between it and where it was, so no error grows.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from puncta.cloud import Layout
from puncta.formats.content import Content, cut
from puncta.formats.las import copc
from puncta.formats.las.header import Head
from puncta.formats.las.notes import Notes
from puncta.formats.las.tail import Tail
from puncta.formats.source import scratch


def tucked_in(layout: Layout, content: Content) -> Content:
    """No point moves unless rounding explains all that overhangs."""
    if not set("XYZ") <= set(content.names):
        return content
    notes, steps, content = Notes.parse(layout.notes), np.array(content.steps), content.held()
    content = replace(content, tail=list(content.tail))
    with scratch() as spool:
        tail = Tail(content.tail, spool, Head.parse(layout.head), notes.tail_start)
        index = copc.Index(layout, tail)
    nodes = [copc.Node.of(records) for records in cut(content.runs, iter(notes.nodes))]
    if not (index.lists(nodes) and index.encloses(nodes, layout.frame, steps / 2)):
        return content
    low, high = index.cubes(layout.frame)

    def runs() -> Iterator[np.ndarray]:
        for node, records in enumerate(cut(content.runs, iter(notes.nodes))):
            for axis in np.flatnonzero(steps > 1):
                column = records["XYZ"[axis]]
                column[:] = column.clip(np.ceil(low[node, axis]), np.floor(high[node, axis]))
            yield records

    return replace(content, runs=runs())
