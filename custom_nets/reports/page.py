"""Rendering the templates. A page is one file that loads nothing from outside, saved or served."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from custom_nets.files import atomic, safe_name
from custom_nets.findings.decisions import LONGEST_NOTE
from custom_nets.measuring import categories, guidelines
from custom_nets.reports.drawing import window_table
from custom_nets.reports.rings import EMS_ACROSS
from custom_nets.reports.summary import description, probability_text, size_mm
from custom_nets.reports.views import PLANES

_TOWARDS = {"Axial": ("feet", "head"), "Coronal": ("front", "back"), "Sagittal": ("right", "left")}


def render(template: str, **context: Any) -> bytes:
    """UTF-8, in which a file name that is not UTF-8 shows its bytes."""
    return _TEMPLATES.get_template(template).render(**context).encode(errors="backslashreplace")


def write_page(path: Path, template: str, **context: Any) -> None:
    with atomic(path) as partial:
        partial.write_bytes(render(template, **context))


def _captions(stack: dict[str, Any]) -> list[str]:
    """Where each plane of a stack lies."""
    captions = []
    for index, step in enumerate(range(-stack["steps"], stack["steps"] + 1)):
        place = f"{abs(step) * stack['gap']:g} mm to the {_TOWARDS[stack['plane']][step > 0]}" if step else "centre"
        captions.append(f"{place}, {stack['slices'][index]}" if "slices" in stack else place)
    return captions


def _counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural if count != 1 else ''}"


_TEMPLATES = Environment(
    loader=PackageLoader("custom_nets.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters |= {
    "captions": _captions,
    "counted": _counted,
    "description": description,
    "enumerate": enumerate,
    "folder": safe_name,
    "lung_rads": categories.lung_rads,
    "probability": probability_text,
    "size_mm": size_mm,
}
_TEMPLATES.globals |= {
    "EMS_ACROSS": EMS_ACROSS,
    "LETTERS": {plane.name: plane.letters for plane in PLANES},
    "LONGEST_NOTE": LONGEST_NOTE,
    "guidelines": guidelines,
    "served": False,
    "window_table": window_table,
}
