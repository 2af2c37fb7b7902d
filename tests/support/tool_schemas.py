"""Working out the schemas of the memory tools once, rather than for every graph that is built."""

_schemas = {}


def share_memory_tool_schemas(monkeypatch):
    """Inferring them is most of the cost of `build_graph`, and they depend on no argument of it."""
    from langchain_core.tools import structured

    infer = structured.create_schema_from_function

    def infer_once(name, function, **options):
        if function.__module__ != "chat_agent.memory.tools":
            return infer(name, function, **options)
        key = (name, function.__code__)
        if key not in _schemas:
            _schemas[key] = infer(name, function, **options)
        return _schemas[key]

    monkeypatch.setattr(structured, "create_schema_from_function", infer_once)
