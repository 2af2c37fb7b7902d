"""What a server needs beside the graph: access, the HTTP app and its page, storage."""
