"""The server's wrapper hides a checkpointer's own way to replay deltas.

It falls back to one query for each of up to 150 checkpoints, on every turn.
"""

from typing import Any

from langgraph_api._checkpointer._adapter import _CustomCheckpointerAdapter


def replay_in_one_query() -> None:
    async def replay(self: Any, **options: Any) -> Any:
        return await self._inner.aget_delta_channel_history(**options)

    _CustomCheckpointerAdapter.aget_delta_channel_history = replay
