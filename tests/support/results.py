"""Results folders of findings that are made by hand, which need no network."""

import pandas as pd

from custom_nets.ct.scans import find_scans
from custom_nets.findings.table import Findings
from custom_nets.workflows.results import ResultsFolder


def write_results(out, scans, found, identify=False, threshold=0.5, failures=None, **settings):
    """What `detect` would write. `found` has each scan's findings, or entries of the stages' dictionary, by seriesuid.

    Returns the ids of the scans that the folder did not hold yet.
    """
    failures = failures or {}
    with ResultsFolder(out, "two_stage_nodule_detection", {"lungs": "auto", **settings}, identify) as folder:
        pending = folder.open(find_scans(scans))
        for source in (one for one in pending if one.seriesuid not in failures):
            own = found[source.seriesuid]
            data = {"scan": source.read(), "incomplete": [], **(own if isinstance(own, dict) else {"findings": own})}
            data |= dict.fromkeys(("findings", "candidates"), Findings(data["findings"]))
            folder.add(data, folder.fingerprint(source), {"threshold": threshold, "seen_in_training": False})
        folder.close(failures)
    return [source.seriesuid for source in pending]


def read_text_table(path, *index):
    """Every cell as it is written."""
    return pd.read_csv(path, dtype=str, keep_default_na=False).set_index(list(index))


def files_of(folder):
    """The content of each visible file."""
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}
