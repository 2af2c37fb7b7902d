"""The transcript's channel gives what LangGraph's own would, whichever path a write takes."""

from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from langgraph.channels import DeltaChannel
from langgraph.graph.message import REMOVE_ALL_MESSAGES, _messages_delta_reducer
from langgraph.types import Overwrite

from chat_agent.state import _Messages

_IDS, _TEXTS = st.sampled_from("abcdefghij"), st.sampled_from("xyz")
_SAID = st.builds(lambda text, id: AIMessage(text, id=id), _TEXTS, _IDS | st.none())
_MESSAGE = st.one_of(
    _SAID,
    (_IDS | st.just(REMOVE_ALL_MESSAGES)).map(lambda id: RemoveMessage(id=id)),
    st.fixed_dictionaries({"role": st.just("user"), "content": _TEXTS, "id": _IDS}),
)
_WRITE = _SAID | st.lists(_MESSAGE, max_size=3) | st.builds(Overwrite, st.lists(_SAID, max_size=1))


@given(st.lists(_WRITE, max_size=3), st.lists(_WRITE, max_size=6))
def test_the_short_cut_changes_no_result(stored, later):
    ours, stock = (
        kind(_messages_delta_reducer).from_checkpoint([HumanMessage("first", id="a")])
        for kind in (_Messages, DeltaChannel)
    )
    for channel in (ours, stock):
        channel.replay_writes([("task", "messages", write) for write in stored])
    for write in later:
        before, held = ours.get(), list(ours.get())
        assert ours.update([write]) == stock.update([write])
        assert ours.get() == stock.get()
        assert before == held
    assert ours.get() == stock.get()
