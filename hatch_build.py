"""Installers compile a wheel's modules, and not those of an editable install. This does."""

import compileall
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileEditable(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            package = Path(self.root, "src", "lahar")
            for folder in package, *(each for each in package.iterdir() if each.is_symlink()):
                compileall.compile_dir(folder, quiet=2)
