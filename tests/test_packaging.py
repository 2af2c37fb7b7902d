"""The package, installed elsewhere, carries what its server needs."""

import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support.servers import ROOT, Serve, missing, run_command


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_chats(source, model, tmp_path):
    uv = shutil.which("uv") or missing("needs uv")
    if source == "git" and not (ROOT / ".git").exists():
        missing("needs a git clone")

    def run(*arguments):
        subprocess.run([uv, "--quiet", *arguments], check=True)

    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("build", "--wheel", "--out-dir", "dist", ROOT)
        (package,) = (tmp_path / "dist").glob("*.whl")
    run("venv", "--python", sys.executable, "elsewhere")
    run("pip", "install", "--python", "elsewhere", "--no-deps", package)
    (installed,) = (tmp_path / "elsewhere").rglob("chat_agent")
    # The dependencies are borrowed. Paths in a .pth file come last, so the copy is what runs.
    (installed.parent / "borrowed.pth").write_text(sysconfig.get_path("purelib"))

    (program,) = (tmp_path / "elsewhere").glob("*/chat-agent*")
    env = Serve(tmp_path, **model.env).env
    done = run_command("ask", "-c", "a", "hi", env=env, cwd=tmp_path, program=program)
    assert (done.stdout, done.stderr) == ("You said: hi\n", "")
    assert (installed / "server/page/static/index.html").exists()
