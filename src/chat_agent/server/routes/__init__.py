"""Our routes, under /chat/api. docs/reference.md says which of them are public."""

from chat_agent.server.routes import (
    account,
    conversations,
    files,
    importing,
    turns,
    usage,
    versions,
)

ROUTERS = (
    account.router,
    conversations.router,
    files.router,
    importing.router,
    turns.router,
    usage.router,
    versions.router,
)
