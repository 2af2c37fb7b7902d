"""Finding one's way among conversations, and what the agent remembers of them."""

import json
import re
from uuid import uuid4

from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 700}, "is_mobile": True, "has_touch": True}


def test_the_terminals_conversations_are_listed_newest_first(visit, stored, client):
    stored("a", "b", title="Old", last_said="2020-01-01T00:00:00+00:00")
    stored("a", "b", title="Half imported", importing=True)
    stored("a", "b", title="Not mine", owner="someone else")
    client.conversation("work").send("Hello")
    tab = visit()

    expect(tab.sidebar.get_by_role("listitem")).to_have_text(["work", "Old"])
    expect(tab.sidebar.get_by_role("heading").last).to_have_text("Older")
    tab.sidebar.get_by_role("link", name="work").click()
    expect(tab.replies).to_have_text(["You said: Hello"])
    tab.page.reload()
    expect(tab.title).to_have_text("work")

    client.conversation("work").send("Again")
    tab.page.evaluate("dispatchEvent(new Event('focus'))")
    expect(tab.questions).to_have_text(["Hello", "Again"])


def test_rename_export_and_delete(visit, stored, client):
    stored("a", "b", name="taken")
    tab = visit(stored("Hello", "Hi there", title="Greeting"))
    tab.expects_failed_requests = True

    tab.choose("Rename")
    tab.page.keyboard.type("taken\n")
    expect(tab.alert).to_contain_text("already a conversation")
    tab.dialog.get_by_label("Name").fill(" 问候 ")
    tab.button("Save").click()
    expect(tab.title).to_have_text("问候")
    assert client.conversation("问候").history()[0].text == "Hello"

    files = {}
    for action in ("Export as Markdown", "Export as JSON"):
        with tab.page.expect_download() as download:
            tab.choose(action)
        files[download.value.suggested_filename.split(".")[-1]] = download.value.path().read_bytes()
    assert b"Hi there" in files["md"]
    assert json.loads(files["json"])["conversations"][0]["name"] == "问候"

    tab.choose("Delete")
    tab.button("Delete", tab.dialog).click()
    expect(tab.title).to_have_text("New conversation")
    expect(tab.sidebar.get_by_role("listitem")).to_have_text(["taken"])
    assert [conversation.name for conversation in client.conversations()] == ["taken"]


def test_a_link_to_what_is_gone_says_so(visit, stored):
    tab = visit(str(uuid4()))
    tab.expects_failed_requests = True
    expect(tab.alert).to_contain_text("no such conversation")
    expect(tab.title).to_have_text("New conversation")

    tab.page.evaluate("place => { location.hash = place }", stored("a", "b") + "/m9")
    expect(tab.alert).to_contain_text("no longer in this conversation")
    expect(tab.replies).to_have_text(["b"])


def test_a_long_conversation_is_drawn_a_stretch_at_a_time(visit, stored):
    tab = visit(stored(*(f"Line {n}." for n in range(2000)), title="Long"))
    articles = tab.page.get_by_role("article")

    def line(n):
        return articles.get_by_text(f"Line {n}.", exact=True)

    expect(line(1999)).to_be_in_viewport()
    assert articles.count() < 100
    for _ in range(5):
        first = int(re.search(r"\d+", articles.first.inner_text())[0])
        tab.page.get_by_label("Transcript").evaluate("element => { element.scrollTop = 0 }")
        expect(line(first - 1)).to_be_attached()
        expect(line(first)).to_be_in_viewport()
    assert articles.count() <= 150

    tab.page.get_by_role("searchbox").fill("line 1000.")
    tab.sidebar.get_by_role("link", name="Line 1000.").click()
    expect(line(1000)).to_be_in_viewport()
    expect(articles.filter(has_text="Line 1000.")).to_be_focused()
    tab.page.get_by_label("Transcript").evaluate("element => { element.scrollTop = 1e6 }")
    expect(line(1040)).to_be_attached()
    tab.button("Go to the latest message").click()
    expect(line(1999)).to_be_in_viewport()


def test_a_reply_shows_its_budget_summary_and_recalled_messages(visit, stored, client):
    filler = [f"Note {n}: " + "lorem ipsum " * 150 for n in range(80)]
    tab = visit(thread := stored("The locker code is 4417.", "Noted.", *filler))
    tab.chat("What is the locker code?")

    tab.page.get_by_role("button", name="What the model saw").click()

    seen, why = tab.page.get_by_label("What the model saw"), client.conversation(id=thread).why()
    expect(seen).to_contain_text(f"{sum(why.tokens.values()):,} of {why.budget:,} tokens")
    expect(seen.locator(".summary")).to_have_text("SUMMARY")
    assert sorted(seen.locator("dd").all_inner_texts()) == sorted(
        f"{tokens:,}" for tokens in why.tokens.values()
    )
    widths = [
        seen.locator(f".budget{part}").bounding_box()["width"] for part in ("", " > :last-child")
    ]
    assert abs(widths[1] / widths[0] - why.tokens["recent"] / why.budget) < 0.03
    seen.get_by_role("link", name="4417").click()
    expect(tab.questions.filter(has_text="4417")).to_be_in_viewport()
    tab.page.go_back()
    expect(tab.replies.filter(has_text="You said")).to_be_in_viewport()


def test_the_switch_shares_memory_and_a_link_leads_to_the_other_conversation(tab, model):
    tab.button("Memory").click()
    tab.page.get_by_role("switch", name="Remember across conversations").check()
    tab.page.keyboard.press("Escape")
    expect(tab.button("Memory")).to_be_focused()
    tab.chat("My parrot is called Biscuit.")
    tab.page.get_by_role("link", name="New conversation").click()
    tab.page.reload()

    tab.chat("What is my parrot called?")
    tab.page.get_by_role("button", name="What the model saw").click()
    tab.page.get_by_role("link", name=re.compile("^My parrot is called Biscuit. You")).click()
    expect(tab.page.locator("article:focus")).to_have_text("My parrot is called Biscuit.")
    assert "Biscuit" in model.last_prompt

    tab.button("Memory").click()
    tab.page.get_by_role("switch").uncheck()
    tab.button("Close").click()
    tab.page.get_by_role("link", name="New conversation").click()
    tab.chat("What is my parrot called?")
    assert "Biscuit" not in model.last_prompt


def test_facts_are_added_edited_and_forgotten(tab, client):
    client.remember("Lives in Oslo", topic="home")
    client.remember("Likes tea", topic="drink")
    facts = tab.dialog.get_by_role("listitem")

    tab.button("Memory").click()
    tab.button("Edit home").click()
    tab.dialog.get_by_label("Fact", exact=True).fill("Lives in Bergen")
    tab.button("Save").click()
    expect(facts).to_contain_text(["Likes tea", "Lives in Bergen"])
    tab.button("Forget drink").click()
    expect(facts).to_have_count(1)
    tab.page.keyboard.type("Has a cat\n")

    expect(facts).to_contain_text(["Lives in Bergen", "Has a cat"])
    assert [fact.text for fact in client.facts()] == ["Lives in Bergen", "Has a cat"]


def test_a_dark_chinese_phone(visit, stored):
    wide = f"```\n{'x' * 300}\n```\n\n{'y' * 300}\n\n{'|列名' * 30}|\n{'|-' * 30}|"
    stored("z" * 300, wide, title="很宽的对话" * 8)
    tab = visit(locale="zh-CN", color_scheme="dark", **PHONE)
    expect(tab.page.get_by_role("textbox", name="消息")).to_be_in_viewport()
    expect(tab.page.locator("html")).to_have_attribute("lang", "zh-Hans")
    expect(tab.sidebar).to_be_hidden()

    tab.button("对话列表").tap()
    expect(tab.button("关闭")).to_be_focused()
    tab.sidebar.get_by_role("link", name="很宽的对话").tap()

    expect(tab.replies).to_be_visible()
    expect(tab.sidebar).to_be_hidden()
    expect(tab.button("对话操作")).to_be_in_viewport(ratio=1)
    assert tab.page.get_by_label("对话记录").evaluate("element => element.scrollWidth") <= 360
    background = tab.page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 64


def test_both_languages_have_every_word_and_every_control_has_a_name(visit, stored):
    tab = visit(stored("Hello", "```\ncode\n```", title="Greeting"))
    expect(tab.replies).to_be_visible()

    words = "async name => Object.keys((await import(`/chat/static/${name}.js`)).default)"
    assert tab.page.evaluate(words, "zh") == tab.page.evaluate(words, "en")
    tree = tab.page.locator("body").aria_snapshot()
    assert '- textbox "Message"' in tree
    assert re.findall(r"- (?:button|link|textbox|searchbox|region|navigation)(?! \")", tree) == []
