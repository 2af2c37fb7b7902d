"""Reading Word files with mammoth, after writing out as text what mammoth would lose."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

import mammoth
from lxml import etree

from chat_agent.documents.reading.types import HIDDEN_TEXT, Block
from chat_agent.documents.reading.web import blocks_in
from chat_agent.documents.reading.word_equations import M, linear
from chat_agent.documents.reading.word_numbering import Numbering, W

_TEXT_PARTS = ("word/document", "word/footnotes", "word/endnotes")
# Word keeps a second copy of each text box for older programs, and mammoth reads only that one.
_UNREAD_COPY = "{http://schemas.openxmlformats.org/markup-compatibility/2006}Choice"


def read_word(data: bytes) -> Iterator[Block]:
    """Yield a document's text, tables and footnotes, with its tracked changes accepted."""
    source, copy = zipfile.ZipFile(io.BytesIO(data)), io.BytesIO()
    numbering = Numbering(_part(source, "word/numbering.xml"), _part(source, "word/styles.xml"))
    with zipfile.ZipFile(copy, "w") as target:
        for name in source.namelist():
            if name.startswith(_TEXT_PARTS) and name.endswith(".xml"):
                root = _part(source, name)
                if _drop_hidden(root):
                    yield HIDDEN_TEXT
                _write_out(root, numbering)
                target.writestr(name, etree.tostring(root))
            elif not name.startswith("word/media/"):
                target.writestr(name, source.read(name))
    pictures = mammoth.images.img_element(lambda picture: {})
    html = mammoth.convert_to_html(copy, convert_image=pictures).value
    # The items have their numbers now. Those of the footnotes, which have ids, are still needed.
    html = html.replace("<ol><li>", '<ol style="list-style:none"><li>')
    yield from blocks_in(f"<body>{html}</body>")


def _part(archive: zipfile.ZipFile, name: str) -> Any:
    if name not in archive.namelist():
        return None
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(archive.read(name), parser)


def _drop_hidden(root: Any) -> bool:
    """Remove hidden text, and say whether there was any."""
    runs = root.iterfind(f".//{W}r/{W}rPr/{W}vanish")
    hidden = (mark.getparent().getparent() for mark in runs if _is_on(mark))
    texts = [text for run in hidden for text in run.findall(f"{W}t")]
    for text in texts:
        text.getparent().remove(text)
    return bool(texts)


def _write_out(root: Any, numbering: Numbering) -> None:
    etree.strip_elements(root, _UNREAD_COPY)
    for mark in list(root.iter(f"{W}dstrike")):
        if _is_on(mark):
            mark.tag = f"{W}strike"
            mark.getparent().insert(0, mark)
    for equation in [*root.iter(f"{M}oMath")]:
        equation.getparent().replace(equation, _run(linear(equation)))
    etree.strip_tags(root, f"{M}oMathPara")
    for paragraph in list(root.iter(f"{W}p")):
        is_deleted = paragraph.find(f"{W}pPr/{W}rPr/{W}del") is not None
        if not is_deleted and (label := numbering.label(paragraph)):
            paragraph.insert(0, _run(f"{label} "))


def _is_on(mark: Any) -> bool:
    return mark.get(f"{W}val") not in ("0", "false", "off")


def _run(text: str) -> Any:
    run = etree.Element(f"{W}r")
    etree.SubElement(run, f"{W}t").text = text
    return run
