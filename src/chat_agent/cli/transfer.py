"""`chat-agent export` and `chat-agent import`."""

from pathlib import Path

from rich.progress import Progress

from chat_agent.cli.screen import counted, errors, escaped_json, say, write
from chat_agent.cli.session import connected, existing, shared_option
from chat_agent.client import InvalidInput
from chat_agent.client.transfer.archive import as_json, as_markdown


def export(name: str | None, form: str | None, output: Path | None) -> None:
    with connected() as client:
        one = name is not None or shared_option("conversation") is not None
        archive = (existing(client, name) if one else client).export()
    markdown = form == "markdown" if form else bool(output and output.suffix.lower() == ".md")
    text = as_markdown(archive) if markdown else escaped_json(as_json(archive))
    if output is None:
        write(text)
        return
    try:
        output.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InvalidInput(f"Cannot write {output}: {error.strerror}.") from None
    say(f"Wrote {counted(len(archive['conversations']), 'conversation')} to {output}.")


def import_file(file: Path) -> None:
    if not file.is_file():
        raise InvalidInput(f"There is no file {file}.")
    with connected() as client, Progress(console=errors, transient=True) as bar:
        task = bar.add_task("Importing", total=None)
        facts = client.facts()
        added = client.import_file(
            file, progress=lambda n, of: bar.update(task, completed=n, total=of)
        )
        learned = sum(fact not in facts for fact in client.facts())
    news = [counted(n, noun) for n, noun in ((added, "conversation"), (learned, "fact")) if n]
    say(f"Imported {' and '.join(news)}." if news else "Nothing new to import.")
