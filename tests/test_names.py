import ast
from collections import defaultdict
from pathlib import Path

import lahar


def test_no_class_name_is_defined_twice():
    package, places = Path(lahar.__file__).parent, defaultdict(list)
    files = [*package.glob("*.py"), *(file for folder in package.iterdir() for file in folder.rglob("*.py"))]
    for file in files:
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(str(file.relative_to(package)))
    assert places["Cluster"] == ["domain/cluster.py"]
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
