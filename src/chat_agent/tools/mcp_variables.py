"""Filling in the ${...} variables of one server in an MCP file."""

import os
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

_VARIABLE = re.compile(r"\$\{([^${}]+)\}")
_ENVIRONMENT = re.compile(r"(?:env:)?(?P<name>[\w()]+)(?::-(?P<default>.*))?")


class Variables:
    """Fills in variables, and notes the values that it `used` and what is `missing`."""

    def __init__(self, workspace: Path, inputs: Any, environment: dict[str, str]) -> None:
        self.workspace = workspace
        self.used: list[str] = []
        self.missing: list[str] = []
        self.lacks_needed = False
        self._environment = environment
        self._defaults = {
            str(given.get("id")): str(given["default"])
            for given in (inputs if isinstance(inputs, list) else [])
            if isinstance(given, dict) and given.get("default") is not None
        }
        self._editors = {
            **dict.fromkeys(("workspaceFolder", "workspaceRoot", "cwd"), str(workspace)),
            **dict.fromkeys(("pathSeparator", "/"), os.sep),
            "workspaceFolderBasename": workspace.name,
            "userHome": str(Path.home()),
        }

    def fill(self, text: str, *, needed: bool = True) -> str:
        """Fill in the text. A variable with no value becomes "", and stops the server if `needed`.

        Editors start the server regardless, but an empty ${env:ROOT}/ would hand it the whole disk.
        """
        return _VARIABLE.sub(lambda match: self._value(match[1], needed=needed) or "", text)

    def path(self, text: str) -> str:
        """Fill in a path, which may start with ~."""
        return self.fill(re.sub(r"^~(?=$|[/\\])", "${userHome}", text))

    def argument(self, text: str, *, own: Collection[str]) -> str:
        """Fill in an argument, but leave a bare ${NAME} that may be for the program to expand.

        Claude Desktop expands nothing, and mcp-remote relies on that to read a key from its `own`
        variables, where a list of processes does not show it.
        """

        def value(match: re.Match[str]) -> str:
            if match[1] in own:
                return match[0]
            found = self._value(match[1], needed=bool(re.match(r"\w+:\w", match[1])))
            return match[0] if found is None else found

        return _VARIABLE.sub(value, re.sub(r"^~(?=$|[/\\])", "${userHome}", text))

    def lack(self, reason: str, *, needed: bool) -> None:
        """Note what is missing, and whether the server cannot start without it."""
        self.lacks_needed |= needed
        if reason not in self.missing:
            self.missing.append(reason)

    def _value(self, variable: str, *, needed: bool) -> str | None:
        if variable in self._editors:
            return self._editors[variable]
        if variable.startswith("input:"):
            # An editor would ask for this, but a server has nobody to ask.
            id = variable.removeprefix("input:")
            name, default = "MCP_INPUT_" + re.sub(r"\W", "_", id).upper(), self._defaults.get(id)
        elif match := _ENVIRONMENT.fullmatch(variable):
            name, default = match["name"], match["default"]
        else:
            self.lack(f"only an editor knows ${{{variable}}}, so write its value", needed=needed)
            return None
        # Windows ignores the case of a name, and Python lists its names in upper case.
        value = self._environment.get(name.upper() if os.name == "nt" else name, default)
        if value is None:
            self.lack(f"set {name} in .env, for ${{{variable}}}", needed=needed)
        else:
            self.used.append(value)
        return value
