"""The codes and names that the SEG and the SR use. What has no standard code is in the product's own scheme."""

from dataclasses import dataclass
from typing import Any

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

PRODUCT = "Nodule Zoo"
DEVICE_UID = "2.25.163279804120391754026218645306147719021"
OWN_SCHEME = "99NODULEZOO"

KINDS = {"nodule": codes.SCT.Nodule, "mass": Code("4147007", "SCT", "Mass")}
SIDES = {"left": codes.SCT.Left, "right": codes.SCT.Right}
DENSITIES = {
    "solid": Code("RID50151", "RADLEX", "solid pulmonary nodule"),
    "part-solid": Code("RID50152", "RADLEX", "part-solid pulmonary nodule"),
    "non-solid": Code("RID50153", "RADLEX", "non-solid pulmonary nodule"),
}
ANSWERS = {True: codes.SCT.Yes, False: codes.SCT.No}
SOLID_CORE = Code("RID50154", "RADLEX", "solid component")
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")

CUBIC_MM, HU = Code("mm3", "UCUM", "cubic millimeter"), Code("[hnsf'U]", "UCUM", "Hounsfield unit")
PERCENT, ONE_TO_FIVE = Code("%", "UCUM", "percent"), Code("{1:5}", "UCUM", "range: 1:5")

DENSITY = Code("density", OWN_SCHEME, "Density")
CALCIFIED = Code("calcified", OWN_SCHEME, "Calcified")
SPICULATED = Code("spiculated", OWN_SCHEME, "Spiculated")
SUSPICION = Code("suspicion", OWN_SCHEME, "Expected readers' rating of suspicion, not a risk of cancer")
LUNG_RADS = Code("lung_rads", OWN_SCHEME, "Lung-RADS v2022 category")
FLEISCHNER = Code("fleischner", OWN_SCHEME, "Fleischner 2017 advice")
CHANGE = Code("change", OWN_SCHEME, "Change since the prior scan")
REVIEW = Code("review", OWN_SCHEME, "Reader's decision")
SUMMARY = Code("summary", OWN_SCHEME, "Summary")
INCOMPLETE = Code("incomplete", OWN_SCHEME, "Why a lesion could have gone unseen")
REMARK = Code("remark", OWN_SCHEME, "Remark on the scan")


def category(lung_rads: str) -> Code:
    return Code(f"lung_rads_{lung_rads}", OWN_SCHEME, lung_rads)


@dataclass(frozen=True)
class Origin:
    """How the findings came about, which no review changes. `version` is the product's."""

    version: str
    settings: dict[str, Any]
    remarks: tuple[str, ...] = ()

    @property
    def searched(self) -> bool:
        return "threshold" in self.settings
