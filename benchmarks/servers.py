"""Servers to measure, on loopback, and what their processes use."""

import json
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from tests.support.provider import Provider
from tests.support.servers import DevServer


class PlainDev(DevServer):
    """`langgraph dev` with its default of one run at a time."""

    flags = ()


class TutorialDev(PlainDev):
    def command(self):
        graph = f"{Path(__file__).with_name('tutorial.py').as_posix()}:graph"
        manifest = {"dependencies": ["."], "graphs": {"agent": graph}}
        (self.folder / "langgraph.json").write_text(json.dumps(manifest))
        return super().command()


@contextmanager
def prepared(kind, **settings):
    """A server or a cluster that has yet to be started, and its endpoint."""
    with TemporaryDirectory() as folder, closing(Provider()) as provider:
        provider.records = False
        server = kind(folder, **provider.env, **settings)
        # The tests' forked servers skip the imports, so their start and their memory would mislead.
        server.cold = True
        yield server, provider


def memory_megabytes(server):
    return sum(process.memory_info().rss for process in _processes(server)) / 1e6


def cpu_seconds(server):
    return sum(sum(process.cpu_times()[:2]) for process in _processes(server))


def _processes(server):
    parent = psutil.Process(server.process.pid)
    return [parent, *parent.children(recursive=True)]
