"""Starting a server for the terminal, and sharing it among commands."""
