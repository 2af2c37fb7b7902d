"""MCP files and results, as other programs write them."""

import base64
import json
from itertools import islice
from pathlib import Path

import pytest

from chat_agent.settings import SettingsError
from chat_agent.tools.mcp import _names
from chat_agent.tools.mcp_file import read_servers
from chat_agent.tools.mcp_results import Result

VS_CODE = """// Shared with the team.
{
  "inputs": [{"id": "shop-key", "password": true}, {"id": "zone", "default": "eu"},],
  "servers": { /* "old": {"command": "gone"}, */
    "files": {
      "type": "stdio", "command": "${userHome}${/}run", "envFile": "${workspaceFolder}/keys.env",
      "args": ["${workspaceFolderBasename}", 8080, "a,] // b", "${NOT_SET:-x}", "~/notes",],
      "env": {"NAME": "${env:WHO}", "DEBUG": true, "GONE": null},
    },
    "shop": {"url": "https://${input:zone}.test/mcp", "headers": {"Key": "${input:shop-key}"}},
    "unfinished": {"disabled": true},
  },
}"""


def read(content, name="mcp.json"):
    path = Path(name).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str) else json.dumps({"mcpServers": {"a": content}})
    path.write_text(text, encoding="utf-8")
    return read_servers(path)


def test_vs_codes_file_reads_as_vs_code_reads_it():
    Path(".env").write_text("WHO=小王\nMCP_INPUT_SHOP_KEY=k1", encoding="utf-8")
    Path("project").mkdir()
    Path("project/keys.env").write_text("TOKEN=t1\nNAME=overridden")
    files, shop = read(VS_CODE, "project/.vscode/mcp.json").values()
    assert files.options == {
        "command": str(Path.home() / "run"),
        "args": ["project", "8080", "a,] // b", "x", f"{Path.home()}/notes"],
        "env": {"TOKEN": "t1", "NAME": "小王", "DEBUG": "true"},
        "cwd": str(Path("project").absolute()),
    }
    assert (shop.options["url"], shop.options["headers"]) == ("https://eu.test/mcp", {"Key": "k1"})
    assert files.warning == shop.warning == ""


@pytest.mark.parametrize("key", ["url", "serverUrl", "httpUrl"])
@pytest.mark.parametrize("form", ['{"mcpServers": %s}', '{"mcp": {"servers": %s}}'])
def test_each_programs_names_are_read(form, key):
    (server,) = read(form % json.dumps({"a": {key: "http://a.test"}})).values()
    assert server.options["url"] == "http://a.test"


def test_a_whole_command_line_is_split():
    options = read({"command": r'npx -y files "C:\My notes"'})["a"].options
    assert [options["command"], *options["args"]] == ["npx", "-y", "files", r"C:\My notes"]


def test_a_variable_that_the_program_expands_itself_is_left_to_it():
    server = read({"command": "x", "args": ["Key:${AUTH}"], "env": {"AUTH": "secret"}})["a"]
    assert (server.options["args"], server.warning) == (["Key:${AUTH}"], "")


@pytest.mark.parametrize(
    ("entry", "starts", "cause"),
    [
        ({"args": ["${env:NOT_SET}/"]}, False, "set NOT_SET"),
        ({"args": ["${command:pick}"]}, False, "only an editor knows ${command:pick}"),
        ({"args": ["${NOT_SET}"]}, True, "set NOT_SET"),
        ({"env": {"KEY": "${env:NOT_SET}"}}, True, "set NOT_SET"),
        ({"envFile": "absent.env"}, True, "absent.env does not exist"),
    ],
)
def test_what_is_missing_is_named(entry, starts, cause):
    server = read({"command": "x", **entry})["a"]
    assert server.can_start is starts
    assert cause in server.warning


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (r'{"servers": {"a": {"command": "C:\Users\run"}}}', "line 1.*Windows path"),
        (r'{"servers": {"a": {"command": "C:\tools\run"}}}', "'a'.*Windows path"),
        ('/* one\ntwo */ {"servers": {"a" 1}}', "line 2"),
        ({"command": "x", "args": "-y"}, '"args" must be a list'),
        ({"command": "x", "disabled": "perhaps"}, "true or false"),
    ],
)
def test_a_bad_file_names_the_cause(content, cause):
    with pytest.raises(SettingsError, match=cause):
        read(content)


def test_a_tool_always_has_another_legal_name():
    assert list(islice(_names("s", "a.b"), 4)) == ["a_b", "s_a_b", "s_a_b_2", "s_a_b_3"]
    assert next(_names("s", "查询")) == "tool_7e6069f2"


def text(words):
    return {"type": "text", "text": words}


def blob(mime, data):
    item = {"uri": "file:///a", "mimeType": mime, "blob": base64.b64encode(data).decode()}
    return {"type": "resource", "resource": item}


@pytest.mark.parametrize(
    ("content", "structured", "said"),
    [
        ([], {"city": "杭州"}, ['{"city": "杭州"}']),
        ([], {"result": []}, ['{"result": []}']),
        ([text("Found one.")], {"id": 7}, ["Found one.", '{"id": 7}']),
        ([text(json.dumps({"city": "杭州"}))], {"city": "杭州"}, [json.dumps({"city": "杭州"})]),
        ([text("a"), text("b")], {"result": ["a", "b"]}, ["a", "b"]),
        ([blob(None, "你好".encode())], None, ["[file:///a]\n你好"]),
        (
            [{"type": "resource_link", "uri": "file:///a", "name": "a", "mimeType": "image/png"}],
            None,
            ["[A link, not fetched: file:///a (a; image/png)]"],
        ),
    ],
)
def test_the_model_gets_all_that_can_be_text_once(content, structured, said):
    assert Result.of(content, structured) == Result([text(words) for words in said], [])


def test_a_picture_is_kept_and_another_file_is_named():
    result = Result.of([blob("image/png", b"png"), blob("application/pdf", b"%PDF-1")], None)
    assert result.blocks[0] == {"type": "image", "base64": "cG5n", "mime_type": "image/png"}
    assert result.left_out == [
        "a picture (image/png)",
        "the file file:///a (application/pdf, 6 bytes)",
    ]
    assert result.left_out[1] in result.blocks[1]["text"]
