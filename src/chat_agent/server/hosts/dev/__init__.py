"""Every workaround for `langgraph dev`. Each module starts with its reason."""
