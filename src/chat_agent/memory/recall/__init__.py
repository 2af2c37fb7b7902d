"""Finding the old passages that bear on a question, and quoting them."""
