"""Our routes, under /chat/api. docs/reference.md says which of them are public."""

from chat_agent.server.routes import account, conversations, turns

ROUTERS = (account.router, conversations.router, turns.router)
