"""The index that outlives the process: passages with their words and vectors, in SQL.

It is only a cache. Passages belong to a source, such as a thread or a file, which is replaced or
removed as a whole. Sources belong to a collection, which is searched as a whole and has an owner.
"""
