"""The public surface. Programs depend on every line of the fixture: add to it, remove nothing."""

import dataclasses
import importlib
import inspect
import pkgutil

from pydantic import BaseModel

from chat_agent.cli.main import cli
from chat_agent.settings import Settings
from tests.support.servers import ROOT

MODULES = ["client", "context", "graph", "memory", "testing", "tools"]
# The public names of modules whose other names are private. Manifests name most of them.
NAMES = [
    "chat_agent.server.app:app",
    "chat_agent.server.auth:auth",
    "chat_agent.server.storage:checkpointer",
    "chat_agent.server.storage:store",
    "chat_agent.settings:Settings.load",
    "chat_agent.settings:SettingsError",
]


def signature(function):
    parameters = [
        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))


def members(name, thing):
    if inspect.isfunction(thing) or inspect.ismethod(thing):
        yield name + signature(thing)
    elif not inspect.isclass(thing):
        yield name
    elif issubclass(thing, Exception):
        yield f"{name}({thing.__base__.__name__})"
    elif issubclass(thing, BaseModel):
        yield from (f"{name}.{field}" for field in thing.model_fields)
    elif dataclasses.is_dataclass(thing):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(thing))
    else:
        for member, value in vars(thing).items():
            # Conversations are made by their client.
            if not member.startswith("_") or (member == "__init__" and "Conversation" not in name):
                yield from members(f"{name}.{member}", value)


def surface():
    for module in (importlib.import_module(f"chat_agent.{name}") for name in MODULES):
        for name in module.__all__:
            yield from members(f"{module.__name__}.{name}", getattr(module, name))
    for name in NAMES:
        yield from members(name.replace(":", "."), pkgutil.resolve_name(name))
    for name, command in {"": cli, **cli.commands}.items():
        options = sorted(
            option for p in command.params for option in p.opts if option.startswith("-")
        )
        yield " ".join(filter(None, ["chat-agent", name, *options]))
    yield from (field.alias for field in Settings.model_fields.values())


def test_the_public_surface_is_the_pinned_one():
    assert sorted(surface()) == (ROOT / "tests/fixtures/surface.txt").read_text().splitlines()
