"""A process that imports the heavy libraries once, and forks a real command for each request.

It reads one JSON request a line, and answers each with a line. tests/support/forking.py drives it.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import sys

# Neither our package nor the LangGraph server is here, since both read settings as they are
# imported. Nor is gRPC, which does not survive a fork.
LIBRARIES = (
    "fastapi",
    "filelock",
    "httpx2",
    "jsonschema_rs",
    "langchain.agents.middleware",
    "langchain_openai",
    "langgraph.checkpoint.sqlite",
    "langgraph.store.sqlite",
    "langgraph_cli.cli",
    "langgraph_sdk",
    "markdown_it",
    "numpy",
    "openai.resources.chat",
    "opentelemetry.sdk.metrics",
    "opentelemetry.sdk.trace",
    "prometheus_client",
    "snowballstemmer",
    "structlog",
    "uvicorn",
    "yaml",
)


def import_libraries():
    gc.disable()
    for name in LIBRARIES:
        importlib.import_module(name)
    assert not {"chat_agent", "grpc", "langgraph_api"} & set(sys.modules)
    gc.freeze()
    gc.enable()


def answer_requests():
    """Return a request in the child that is to run it, and None once the tests have ended."""
    running = set()
    try:
        for line in sys.stdin:
            request = json.loads(line)
            if "poll" in request:
                ended, status = os.waitpid(request["poll"], os.WNOHANG)
                running.discard(ended)
                answer = os.waitstatus_to_exitcode(status) if ended else None
            elif answer := os.fork():
                running.add(answer)
            else:
                running.clear()
                return request
            print(json.dumps(answer), flush=True)
        return None
    finally:
        # A test run that is interrupted must leave no server behind.
        for pid in running:
            os.kill(pid, signal.SIGKILL)


def run_script(command, cwd, env, log):
    """Take on the surroundings that a new process would have, and run the command's script."""
    with open(os.devnull, "rb") as nothing, open(log, "ab") as output:  # noqa: PTH123
        for number, file in enumerate([nothing, output, output]):
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    # Under `nohup`, the child would inherit the order to ignore a closed terminal.
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    import_libraries()
    if request := answer_requests():
        run_script(**request)
