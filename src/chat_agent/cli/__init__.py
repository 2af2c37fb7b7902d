"""The `chat-agent` command. It reaches threads only through the client."""
