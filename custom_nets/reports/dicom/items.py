"""The items of a structured report's tree. highdicom's own take several times as long to build and to copy."""

import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from pydicom import Dataset
from pydicom.sr.coding import Code

CONTAINS, MODIFIER = "CONTAINS", "HAS CONCEPT MOD"
OBSERVATION, ACQUISITION = "HAS OBS CONTEXT", "HAS ACQ CONTEXT"


def dataset_with(**attributes: Any) -> Dataset:
    """A data set of the attributes that are not None."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        if value is not None:
            setattr(dataset, keyword, value)
    return dataset


def container(name: Code, children: Iterable[Dataset], template: str | None = None) -> Dataset:
    templates = [dataset_with(MappingResource="DCMR", TemplateIdentifier=template)] if template else None
    return _item(
        "CONTAINER", name, CONTAINS, children, ContinuityOfContent="SEPARATE", ContentTemplateSequence=templates
    )


def text(name: Code, value: str, relation: str = CONTAINS) -> Dataset:
    storable = re.sub("[\0-\t\v\x0e-\x1f\x7f-\x9f\ud800-\udfff]", " ", value)
    return _item("TEXT", name, relation, TextValue=storable)


def code(name: Code, value: Code, relation: str = CONTAINS, children: Iterable[Dataset] = ()) -> Dataset:
    return _item("CODE", name, relation, children, ConceptCodeSequence=_coded(value))


def uid(name: Code, value: str, relation: str = CONTAINS) -> Dataset:
    return _item("UIDREF", name, relation, UID=value)


def number(name: Code, value: float, unit: Code, relation: str = CONTAINS, children: Iterable[Dataset] = ()) -> Dataset:
    measured = dataset_with(NumericValue=f"{value:.10g}", MeasurementUnitsCodeSequence=_coded(unit))
    return _item("NUM", name, relation, children, MeasuredValueSequence=[measured])


def image(name: Code | None, reference: Dataset, relation: str = CONTAINS, children: Iterable[Dataset] = ()) -> Dataset:
    return _item("IMAGE", name, relation, children, ReferencedSOPSequence=[reference])


def polyline(name: Code, columns_and_rows: list[float], on: Dataset) -> Dataset:
    source = image(None, on, "SELECTED FROM")
    return _item("SCOORD", name, CONTAINS, [source], GraphicType="POLYLINE", GraphicData=columns_and_rows)


def children_named(parent: Dataset, name: Code) -> list[Dataset]:
    return [
        child
        for child in parent.get("ContentSequence", ())
        if any(one.CodeValue == name.value for one in child.get("ConceptNameCodeSequence", ()))
    ]


def numbers_named(parent: Dataset, names: Iterable[Code]) -> list[float]:
    return [float(children_named(parent, name)[0].MeasuredValueSequence[0].NumericValue) for name in names]


def _item(kind: str, name: Code | None, relation: str, children: Iterable[Dataset] = (), **value: Any) -> Dataset:
    return dataset_with(
        RelationshipType=relation,
        ValueType=kind,
        ConceptNameCodeSequence=name and _coded(name),
        ContentSequence=list(children) or None,
        **value,
    )


@cache
def _coded(one: Code) -> list[Dataset]:
    return [dataset_with(CodeValue=one.value, CodingSchemeDesignator=one.scheme_designator, CodeMeaning=one.meaning)]
