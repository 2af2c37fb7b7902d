"""The cost of importing, renaming and erasing ten times as many conversations."""

import argparse
import json

from benchmarks.report import Targets, table
from benchmarks.servers import cpu_seconds, prepared
from tests.support.servers import Serve


def costs(server, count):
    """The server's CPU seconds for each step. Every conversation asks for the same name."""
    said = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    file = server.folder / "many.jsonl"
    records = ({"id": f"c{n}", "title": "New chat", "messages": said} for n in range(count))
    file.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")

    with server.client(f"has-{count}") as client, server.sdk() as sdk:

        def rename_all():
            for conversation in client.conversations():
                sdk.threads.update(conversation.id, metadata={"name": "notes"})
            return len({conversation.name for conversation in client.conversations()})

        steps = {
            "Import": lambda: client.import_file(file),
            "Name all alike": rename_all,
            "Erase the user": client.erase,
        }
        found = {}
        for name, step in steps.items():
            before = cpu_seconds(server)
            assert step() == count, name
            found[name] = cpu_seconds(server) - before
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=3000)
    many = parser.parse_args().conversations
    with prepared(Serve) as (server, _), server:
        costs(server, 5)  # The first requests load code.
        small, large = costs(server, many // 10), costs(server, many)
    rows = [(name, small[name], large[name]) for name in small]
    table(["CPU seconds", f"{many // 10:,}", f"{many:,}"], rows)
    targets = Targets()
    for name, few, all in rows:
        targets.at_most(f"{name}: cost of ten times as many", all / few, 10)
    targets.finish()


if __name__ == "__main__":
    main()
