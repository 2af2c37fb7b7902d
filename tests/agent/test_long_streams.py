"""A reply that arrives faster than it can be passed on goes out in batches, and loses nothing."""

import asyncio
import threading

import pytest

from tests.support.agent import Thread
from tests.support.provider import say

WORDS = [f"w{number} " for number in range(1000)]
TEXT = "".join(WORDS)


@pytest.mark.parametrize("ending", [{}, {"drop": True}, {"stream_error": {"message": "Oops."}}])
def test_batches_add_up_to_the_reply_also_after_a_retry(build, model, ending):
    pieces = ["<think>", *WORDS, "</think>", *WORDS, "end"]
    model.script(say(*pieces[:-100], **ending) if ending else say(*pieces), say(*pieces))
    thread = Thread(build(), streamed=True)
    reply = thread.send("hi")
    assert reply.text == thread.streamed_text == f"{TEXT}end"
    reasoning = "".join(c.additional_kwargs.get("reasoning_content", "") for c in thread.chunks)
    assert reasoning.strip() == TEXT.strip()
    assert len(thread.chunks) < len(pieces) / 2


def test_a_batch_does_not_wait_for_more_and_a_stop_ends_its_reading(build, model):
    release, thread = threading.Event(), Thread(build())
    model.script(say(*WORDS, "last", release, " never"))

    async def stop_once_all_is_shown():
        running = asyncio.create_task(thread._stream({"messages": ["hi"]}, {}))
        while thread.streamed_text != f"{TEXT}last":
            assert not running.done()
            await asyncio.sleep(0.01)
        running.cancel()
        while any("in_batches" in str(task) for task in asyncio.all_tasks()):
            await asyncio.sleep(0.01)

    try:
        asyncio.run(asyncio.wait_for(stop_once_all_is_shown(), 60))
    finally:
        release.set()
