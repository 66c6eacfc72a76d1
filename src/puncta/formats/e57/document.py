"""An E57 file's XML, with the place of each element, so that an edit leaves the rest as it was."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar
from xml.parsers import expat

from puncta.errors import FormatError

DEEPEST = 64
MOST_ELEMENTS = 1 << 18
TAG = re.compile(rb"""<(?:[^>"']|"[^"]*"|'[^']*')*+>""")
ATTRIBUTE = re.compile(rb"""\s([^\s=]+)\s*=\s*("[^"]*"|'[^']*')""")

Number = TypeVar("Number", int, float)


@dataclass(eq=False)
class Element:
    name: str
    attributes: dict[str, str]
    start: int
    end: int = 0
    text: str = ""
    children: list["Element"] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.attributes.get("type", "")

    def find(self, *path: str) -> "Element | None":
        child = next((child for child in self.children if child.name == path[0]), None)
        return child.find(*path[1:]) if child and path[1:] else child

    def walk(self) -> Iterator["Element"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def number(self, kind: Callable[[str], Number], attribute: str, default: Number) -> Number:
        """With no attribute named, the element's own value."""
        word = (self.attributes.get(attribute, "") if attribute else self.text).strip()
        try:
            return kind(word) if word else default
        except ValueError:
            raise FormatError(f"{word[:40]!r} in {self.name!r} is not a number") from None


class Document:
    def __init__(self, xml: bytes) -> None:
        self._xml, self._parser = xml, expat.ParserCreate("utf-8")
        self._open, self._count = [Element("", {}, 0)], 0
        self._changed: dict[Element, dict[str, str]] = {}
        self._replaced: dict[Element, str] = {}
        self._parser.buffer_text, self._parser.buffer_size = True, 1 << 16
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.CharacterDataHandler = self._text
        self._parser.StartDoctypeDeclHandler = self._refuse_entities
        try:
            self._parser.Parse(xml.rstrip(b"\0"), True)
        except expat.ExpatError as error:
            raise FormatError(f"the XML is damaged: {error}") from None
        del self._parser  # its handlers refer back to this document
        self.root = self._open[0].children[0]

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._count += 1
        if len(self._open) > DEEPEST or self._count > MOST_ELEMENTS:
            raise FormatError(f"the XML may have {MOST_ELEMENTS:,} elements, {DEEPEST} deep")
        element = Element(name, attributes, self._parser.CurrentByteIndex)
        self._open[-1].children.append(element)
        self._open.append(element)

    def _end(self, name: str) -> None:
        element = self._open.pop()
        tag = self._tag_at(element.start)
        start = element.start if tag.endswith(b"/>") else self._parser.CurrentByteIndex
        element.end = start + len(self._tag_at(start))

    def _text(self, text: str) -> None:
        if not self._open[-1].children:
            self._open[-1].text += text

    def _refuse_entities(self, *declaration: object) -> None:
        raise FormatError("the XML has a document type, which E57 does not allow")

    def _tag_at(self, start: int) -> bytes:
        if tag := TAG.match(self._xml, start):
            return tag[0]
        raise FormatError("the XML is not in UTF-8")

    def change(self, element: Element, **attributes: object) -> None:
        changed = self._changed.setdefault(element, {})
        changed.update((name, str(value)) for name, value in attributes.items())

    def replace(self, element: Element, xml: str) -> None:
        self._replaced[element] = xml

    def pack(self) -> bytes:
        edits = [(old.start, old.end, xml.encode()) for old, xml in self._replaced.items()]
        for element, attributes in self._changed.items():
            tag = self._tag_at(element.start)
            edits.append((element.start, element.start + len(tag), _with(tag, attributes)))
        pieces, done = [], 0
        for start, end, xml in sorted(edits, key=lambda edit: (edit[0], -edit[1])):
            if start >= done:
                pieces += [self._xml[done:start], xml]
                done = end
        return b"".join([*pieces, self._xml[done:]])


def _with(tag: bytes, attributes: dict[str, str]) -> bytes:
    left = {name.encode(): f' {name}="{value}"'.encode() for name, value in attributes.items()}
    tag = ATTRIBUTE.sub(lambda old: left.pop(old[1], old[0]), tag)
    close = b"/>" if tag.endswith(b"/>") else b">"
    return tag.removesuffix(close) + b"".join(left.values()) + close
