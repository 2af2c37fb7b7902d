import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chat_agent.server.page.markdown import render

TAGS = {"p", "br", "hr", "a", "em", "strong", "s", "code", "pre", "span", "blockquote"}
TAGS |= {"ul", "ol", "li", "table", "thead", "tbody", "tr", "th", "td"}
TAGS |= {f"h{level}" for level in range(1, 7)}
ATTRIBUTES = {"class", "href", "title", "target", "rel", "start"}
PIECES = [
    *("<script>", "<img src=x onerror=y>", "[a](", "![a](", ")", "<", ">", '"', "`", "*", "\n"),
    *("javascript:x", "https://a.invalid", "data:text/html,x", "\n```", "html\n", " ", "&#106;"),
    *("|a|\n|:-:|\n", "[a]: ", "[a]", "# ", "2. "),
]


def elements(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_no_text_becomes_something_that_runs_or_fetches(text):
    for tag, attributes in elements(render(text)):
        assert tag in TAGS
        assert set(attributes) <= ATTRIBUTES
        assert attributes.get("href", "") == "" or attributes["href"].startswith("https://")


def test_raw_html_is_shown_as_text():
    assert render("<b>hi</b>") == "<p>&lt;b&gt;hi&lt;/b&gt;</p>\n"


@pytest.mark.parametrize(
    "url", ["javascript:x", "JaVaScRiPt:x", "&#106;avascript:x", "data:text/html,x", "/ok", "//a.b"]
)
def test_only_web_and_mail_addresses_become_links(url):
    assert elements(render(f"[here]({url})")) == [("p", {})]


@pytest.mark.parametrize("url", ["https://a.invalid/x", "mailto:a@a.invalid"])
def test_a_link_opens_apart_from_the_page(url):
    link = {"href": url, "target": "_blank", "rel": "noopener noreferrer"}

    assert ("a", link) in elements(render(f"[here]({url})"))


@pytest.mark.parametrize(
    "text", ["**注意：**请先备份。", "点击**“保存”**按钮", "**甲**和**乙：**2 * 3"]
)
def test_bold_needs_no_spaces_in_chinese(text):
    assert render(text) == "<p>{}</p>\n".format(
        re.sub(r"\*\*(.*?)\*\*", r"<strong>\1</strong>", text)
    )


@pytest.mark.parametrize(
    "name, label",
    [("cat", "cat"), ("<b>cat", "&lt;b&gt;cat"), ("", "https://a.invalid/c.png")],
)
def test_an_image_becomes_a_link(name, label):
    html = render(f"![{name}](https://a.invalid/c.png)")

    assert [tag for tag, _ in elements(html)] == ["p", "a"]
    assert re.sub("<.*?>", "", html) == f"{label}\n"


def test_code_is_highlighted_even_before_its_fence_closes():
    assert '<span class="k">def</span>' in render("```python\ndef f():")


@pytest.mark.parametrize("language, repeats", [("", 1), ("no-such", 1), ("html", 10_000)])
def test_code_that_is_not_highlighted_is_still_escaped(language, repeats):
    html = render(f"```{language}\n{'<b>' * repeats}\n```")

    assert [tag for tag, _ in elements(html)] == ["pre", "code"]
    assert html.count("&lt;b&gt;") == repeats


def test_a_table_is_aligned_by_class():
    cells = [element for element in elements(render("|a|\n|-:|\n|1|")) if element[1]]

    assert cells == [("th", {"class": "align-right"}), ("td", {"class": "align-right"})]


@pytest.mark.parametrize("piece", ["**a** <b>", "!["])
def test_a_text_that_is_slow_to_parse_is_shown_plain(piece):
    assert elements(render(piece * 20_000)) == [("p", {"class": "plain"})]
