"""Starting a command by a fork, which spares it the seconds that its libraries take to import."""

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory

# Python and the libraries read these as they load, which in a fork has already happened.
_READ_AT_IMPORT = ("PYTHON", "LANG", "LC_", "OTEL_", "OPENAI_LOG")


class Forker:
    """Drives fork_server.py, which is started with `env` when it is first needed."""

    def __init__(self, env):
        self._env = env
        self._lock = threading.Lock()
        self._server = None

    def can_start(self, env):
        """Whether a fork would behave as a new process with that environment does."""
        differing = {name for name, _ in env.items() ^ self._env.items()}
        # Windows has no fork, and the system libraries of macOS may crash after one.
        return sys.platform == "linux" and not any(n.startswith(_READ_AT_IMPORT) for n in differing)

    def start(self, command, *, cwd, env, log):
        """Run a Python script with its arguments, and append all that it prints to `log`."""
        return self._start(command, cwd, env, [os.devnull, log, log])

    def run(self, command, *, cwd, env, input, timeout):
        """Run a Python script to its end, as `subprocess.run` does with `capture_output`."""
        with TemporaryDirectory() as folder:
            streams = [Path(folder, name) for name in ("in", "out", "err")]
            streams[0].write_bytes(input)
            process = self._start(command, cwd, env, streams)
            try:
                process.wait(timeout)
            finally:
                process.send_signal(signal.SIGKILL)
            output = (stream.read_bytes() for stream in streams[1:])
            return subprocess.CompletedProcess(command, process.returncode, *output)

    def _start(self, command, cwd, env, streams):
        cwd, *streams = (str(Path(path).absolute()) for path in (cwd, *streams))
        command = [os.fsdecode(part) for part in command]
        return ForkedProcess(self, self.ask(command=command, cwd=cwd, env=env, streams=streams))

    def ask(self, **request):
        with self._lock:
            if self._server is None:
                command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                self._server = subprocess.Popen(command, env=self._env, text=True, **pipes)
                # This closes its input, at which it ends.
                atexit.register(self._server.communicate)
            print(json.dumps(request), file=self._server.stdin, flush=True)
            answer = self._server.stdout.readline()
        assert answer, "The fork server has ended; see the captured stderr."
        return json.loads(answer)


class ForkedProcess:
    """The part of `subprocess.Popen` that tests use, for a child of the fork server."""

    def __init__(self, forker, pid):
        self._forker = forker
        self.pid = pid
        self.returncode = None

    def poll(self):
        if self.returncode is None:
            self.returncode = self._forker.ask(poll=self.pid)
        return self.returncode

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - started > timeout:
                raise subprocess.TimeoutExpired(f"process {self.pid}", timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
