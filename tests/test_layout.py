"""A folder imports only from the rows above its own."""

import ast

from custom_nets.workflows.shipped import shipped_root

ROWS = [
    "errors files",
    "blocks losses ct",
    "findings networks",
    "datasets detection measuring scoring",
    "engines reports",
    "workflows",
    "cli",
]
ROW_OF = {name: number for number, row in enumerate(ROWS) for name in row.split()}


def test_imports_point_upwards():
    package, wrong = shipped_root() / "custom_nets", []
    for path in package.glob("*/**/*.py"):
        own = path.relative_to(package).parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("custom_nets."):
                other = node.module.split(".")[1]
                wrong += [f"{path.name} imports {node.module}"] * (other != own and ROW_OF[other] >= ROW_OF[own])
    assert wrong == ["lungs.py imports custom_nets.workflows.lung_field"]  # `search_region` runs a shipped bundle
