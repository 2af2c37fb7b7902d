"""Markdown's bold and italics in Chinese, for the terminal and the page."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis

_UNSPACED = re.compile("[\u3000-\u30ff\u3400-\u9fff\uac00-\ud7af\uff00-\uffef]")


def unspaced_emphasis(parser: MarkdownIt) -> None:
    """Make the parser accept `*` emphasis next to CJK text.

    CommonMark wants a space beside punctuation, so `**注意：**请` would keep its asterisks.
    """
    parser.inline.ruler.at("emphasis", _tokenize)


def _tokenize(state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    before, after = state.src[start - 1 : start], state.src[state.pos : state.pos + 1]
    if state.src[start] == "*" and _UNSPACED.search(before + after):
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = bool(after.strip()), bool(before.strip())
    return True
