import json
import re

from chat_agent.server.hosts.dev.main import MANIFEST
from tests.support.servers import BIN, ROOT, environment, run_command

DEV, DEPLOY = (
    json.loads((ROOT / f"{n}.json").read_text()) for n in ("langgraph", "langgraph.deploy")
)


def without(manifest, *keys):
    return {key: value for key, value in manifest.items() if key not in keys}


def test_the_deploy_manifest_is_the_dev_one_without_sqlite():
    assert without(DEPLOY, "python_version", "api_version") == without(DEV, "checkpointer", "store")


def test_the_command_serves_what_the_dev_manifest_does():
    def dotted(manifest):
        return json.loads(
            re.sub(r"\.py:|(?<=\w)[:/](?=\w)", ".", json.dumps(manifest).replace("./src/", ""))
        )

    assert dotted(MANIFEST) == dotted(without(DEV, "dependencies"))


def test_the_deploy_manifest_makes_a_dockerfile_with_no_sqlite(tmp_path):
    arguments = ("dockerfile", "--config", "langgraph.deploy.json", tmp_path / "Dockerfile")
    done = run_command(*arguments, env=environment(), cwd=ROOT, program=BIN / "langgraph")
    assert done.returncode == 0, done.stderr
    dockerfile = (tmp_path / "Dockerfile").read_text()
    assert "server/auth.py:auth" in dockerfile
    assert "storage.py" not in dockerfile
