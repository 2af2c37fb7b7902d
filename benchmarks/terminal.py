"""How long a command takes beside simonw's `llm`, with no server running and with one."""

import argparse
import json
import shutil
import statistics
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.report import Targets, table
from tests.support.provider import KEY, Provider
from tests.support.servers import BIN, Serve

_QUESTION = "What is the capital of France?"
# Each command of ours has the arguments that do the same with `llm`.
_PAIRS = {
    "ask": (["ask", _QUESTION], ["-m", "scripted", _QUESTION]),
    "list": (["list"], ["logs", "list", "--short"]),
}


def timed(command, env, folder, expected=""):
    """The seconds until the command has ended and closed its output."""
    started = time.perf_counter()
    done = subprocess.run(
        command, env=env, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode or expected not in done.stdout:
        raise RuntimeError(f"{command} failed: {done.stdout}{done.stderr}")
    return time.perf_counter() - started


def point_llm_at(provider, folder):
    """Return the variables with which `llm` uses the endpoint and logs to the folder."""
    model = {"model_id": "scripted", "model_name": "test-model", "api_base": provider.url}
    (folder / "extra-openai-models.yaml").write_text(json.dumps([{**model, "api_key_name": "key"}]))
    (folder / "keys.json").write_text(json.dumps({"key": KEY}))
    return {"LLM_USER_PATH": str(folder)}


def measure(llm, folder, provider, rounds):
    """The seconds of each round by command and case, and the most model calls of any `ask`."""
    ours = BIN / "chat-agent"
    env = Serve(folder, **provider.env).env | point_llm_at(provider, folder)
    del env["CHAT_AGENT_KEEP_ALIVE"]
    seconds, calls = defaultdict(list), 0
    try:
        # The three cases take turns, so that they share whatever else the machine is doing.
        for _ in range(rounds + 1):
            for name, (arguments, theirs) in _PAIRS.items():
                seconds[name, "llm"].append(timed([llm, *theirs], env, folder, _QUESTION))
                provider.reset()
                for case in ("first", "next"):
                    seconds[name, case].append(timed([ours, *arguments], env, folder, _QUESTION))
                timed([ours, "stop"], env, folder, "Stopped")
                calls = max(calls, (len(provider.requests) + len(provider.utility_requests)) / 2)
    finally:
        timed([ours, "stop"], env, folder)
    # The first round compiles bytecode and makes the databases.
    return {key: times[1:] for key, times in seconds.items()}, calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llm", default=shutil.which("llm"), help="the path of `llm`")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    if not options.llm:
        parser.error("install llm in an environment of its own, and name it with --llm")
    with TemporaryDirectory() as folder, closing(Provider()) as provider:
        seconds, calls = measure(options.llm, Path(folder), provider, options.rounds)
    cases = ("llm", "first", "next")
    rows = [(name, *(statistics.median(seconds[name, c]) for c in cases)) for name in _PAIRS]
    table(["Seconds", "llm", "chat-agent, first", "chat-agent, next"], rows)
    targets = Targets()
    for name, theirs, first, following in rows:
        targets.at_most(f"The first {name}, of llm's time", first / theirs, 1.5)
        targets.at_most(f"The next {name}, of llm's time", following / theirs, 1)
    targets.at_most("Model calls for one ask", calls, 1)
    targets.finish()


if __name__ == "__main__":
    main()
