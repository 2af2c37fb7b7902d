"""Our routes, under /chat/api. docs/reference.md says which of them are public."""

from chat_agent.server.routes import account, conversations, files, turns, usage

ROUTERS = (account.router, conversations.router, files.router, turns.router, usage.router)
