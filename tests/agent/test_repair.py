import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_openai.chat_models.base import _convert_message_to_dict

from chat_agent.messages.repair import repair
from tests.support import strict
from tests.support.provider import Refusal

IMAGE = {"type": "image", "mimeType": "image/png", "data": "aGk="}

texts = st.sampled_from(["", " \n", "a", "你好", "be brief"]) | st.text(max_size=8)
blocks = texts | texts.map(lambda t: {"type": "text", "text": t}) | st.sampled_from([IMAGE, {}])
contents = texts | st.lists(blocks, max_size=3)
ids = st.sampled_from(["", "a", "b", "call00000", "call00001", "x" * 46, "你"])
names = st.sampled_from(["", "calculator", "calculator(2*3)", "查询"])
calls = st.fixed_dictionaries({"id": ids | st.none(), "name": names, "args": st.just({"a": 1})})
broken = st.fixed_dictionaries({"id": ids, "name": names, "args": st.just('{"a')})
messages = st.one_of(
    st.builds(HumanMessage, contents),
    st.builds(SystemMessage, contents),
    st.builds(ChatMessage, texts, role=st.sampled_from(["user", "assistant", "narrator"])),
    st.builds(
        AIMessage,
        contents,
        tool_calls=st.lists(calls, max_size=3),
        invalid_tool_calls=st.lists(broken, max_size=1),
    ),
    st.builds(
        ToolMessage, contents, tool_call_id=ids, id=st.sampled_from(["t", "do-not-render-1"])
    ),
)


@settings(max_examples=400)
@given(st.lists(messages, max_size=10))
def test_any_transcript_becomes_a_valid_prompt(transcript):
    before = copy.deepcopy(transcript)

    prompt = repair(transcript)

    assert strict.violation([_convert_message_to_dict(message) for message in prompt]) is None
    assert repair(prompt) == prompt
    assert transcript == before
    heard = "".join(message.text for message in prompt if message.type == "human")
    for message in transcript:
        for block in [message.content] if isinstance(message.content, str) else message.content:
            said = block if isinstance(block, str) else block.get("text", "")
            assert message.type != "human" or said.replace("\0", "").strip() in heard


def asked(call_id="c1", name="calculator"):
    return [
        HumanMessage("go"),
        AIMessage("", tool_calls=[{"id": call_id, "name": name, "args": {}}]),
    ]


def results(model):
    return [message["content"] for message in model.last if message["role"] == "tool"]


def test_a_call_with_no_result_is_told_as_not_completed(start, model):
    thread = start()
    thread.send(*asked(), "never mind")
    assert "did not complete" in results(model)[0]
    assert [m.type for m in thread.messages] == ["human", "ai", "human", "ai"]


def test_of_two_results_one_is_sent(start, model):
    twice = [ToolMessage(text, tool_call_id="c1") for text in ("first", "second")]
    start().send(*asked(), *twice, "and?")
    assert results(model) == ["first"]


def test_an_invented_result_is_never_sent(start, model):
    invented = ToolMessage("Successfully handled.", tool_call_id="c1", id="do-not-render-7")
    start().send(*asked(), invented, "and?")
    assert "did not complete" in results(model)[0]
    assert "Successfully" not in model.last_prompt


def test_two_user_messages_in_a_row_are_merged(start, model):
    thread = start()
    model.script(Refusal(401))
    with pytest.raises(RuntimeError):
        thread.send("first")
    thread.send("second")
    assert model.last[-1]["content"] == "first\n\nsecond"


def test_system_messages_become_one_with_each_text_once(start, model):
    thread = start()
    for text in ("Be brief.", "Be brief.", "Use French."):
        thread.send(("system", text), "hi")
    assert model.last[0]["content"].endswith("language.\n\nBe brief.\n\nUse French.")


def test_a_blank_assistant_message_is_not_sent(start, model):
    start().send("one", AIMessage(" "), "two")
    assert [message["role"] for message in model.last] == ["system", "user"]


def test_long_ids_and_illegal_names_are_mended(start, model):
    long_id = "c" * 46
    start().send(*asked(long_id, "calculator(2*3)"), ToolMessage("6", tool_call_id=long_id), "and?")
    assert results(model) == ["6"]


def test_an_image_is_sent_as_a_data_url(start, model):
    start().send(HumanMessage([{"type": "text", "text": "look"}, IMAGE]))
    assert model.last[-1]["content"][1]["image_url"] == {"url": "data:image/png;base64,aGk="}


@pytest.mark.parametrize(
    ("block", "sent_as", "refusal"),
    [
        (IMAGE, "image_url", Refusal(400, "unknown variant `image_url`, expected `text`")),
        (
            IMAGE,
            "image_url",
            Refusal(500, "image input is not supported - hint: provide the mmproj"),
        ),
        (IMAGE, "image_url", Refusal(400, "Words that no table of ours has seen.")),
        (
            {"type": "file", "mimeType": "audio/wav", "data": "aGk="},
            "file_data",
            Refusal(400, "Invalid value: file. Supported values are: 'text','image_url'."),
        ),
    ],
)
def test_a_refused_attachment_becomes_a_note_now_and_later(start, model, block, sent_as, refusal):
    model.rule = lambda body: refusal if sent_as in str(body["messages"]) else None
    thread = start()
    thread.send(HumanMessage([{"type": "text", "text": "look"}, block]))
    thread.send("and now?")
    assert "cannot see" in model.last_prompt
    assert thread.messages[0].content[1] == block


def test_one_bad_image_does_not_turn_images_off(start, model):
    thread = start()
    model.script(Refusal(400, "You uploaded an unsupported image."))
    thread.send(HumanMessage([IMAGE]))
    thread.send(HumanMessage([IMAGE]))
    assert model.last[-1]["content"][0]["type"] == "image_url"


def refusing(word):
    refusal = Refusal(400, "Content Exists Risk")
    return lambda body: refusal if word in str(body["messages"]) else None


def test_moderated_text_fails_once_and_is_then_left_out_of_everything(start, model):
    model.rule = refusing("forbidden")
    thread = start(CHAT_AGENT_CONTEXT_TOKENS=1500)
    with pytest.raises(RuntimeError, match="moderation"):
        thread.send("forbidden zebra")
    for number in range(8):
        thread.send(f"zebra {number} " + "filler " * 150)

    assert model.utility_requests
    assert [r for r in model.requests + model.utility_requests if "forbidden" in str(r)] == [
        model.requests[0]
    ]
    assert thread.messages[0].text == "forbidden zebra"


def test_moderated_history_does_not_end_the_thread(start, model):
    thread = start()
    thread.send("forbidden, but accepted then")
    model.rule = refusing("forbidden")
    with pytest.raises(RuntimeError, match="moderation"):
        thread.send("hello")

    thread.send("my name is Li")
    thread.send("who am I?")
    assert "my name is Li" in model.last_prompt


def test_a_moderated_system_message_does_not_end_the_thread(start, model):
    model.rule = refusing("forbidden")
    thread = start()
    with pytest.raises(RuntimeError, match="moderation"):
        thread.send(("system", "forbidden"), "hello")
    thread.send("one")

    before = len(model.requests)
    thread.send("two")
    assert len(model.requests) == before + 1


def test_a_user_cannot_shake_off_the_system_message_by_being_refused(start, model):
    model.rule = refusing("forbidden")
    thread = start()
    for said in ([("system", "Be polite."), "forbidden"], ["forbidden too"]):
        with pytest.raises(RuntimeError, match="moderation"):
            thread.send(*said)
    thread.send("sorry")
    assert "Be polite." in model.last_prompt


@pytest.mark.parametrize("refusal", [Refusal(400, "Invalid image."), Refusal(413), Refusal(500)])
def test_one_bad_image_costs_no_other_image_and_no_budget(start, model, refusal):
    model.rule = lambda body: refusal if "YmFk" in str(body) else None
    thread = start()
    thread.send(HumanMessage([{**IMAGE, "data": "YmFk"}]))
    reply = thread.send(HumanMessage([IMAGE]))
    assert model.last[-1]["content"][0]["type"] == "image_url"
    assert reply.response_metadata["chat_agent"]["budget"] == 32_000
