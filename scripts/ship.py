"""Put a run's export into bundles/: python -m scripts.ship NAME VOLUMES_CSV RUN [CLASSIFIER] [--threshold P]."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import fire
import pandas as pd

from custom_nets.engines.run_record import TRAINED_ON, read_trained_on, seen_in_training
from custom_nets.files import read_json, write_json
from custom_nets.workflows.bundle_docs import metadata
from custom_nets.workflows.bundles import INFERENCE, METADATA, load_config
from custom_nets.workflows.export import export
from custom_nets.workflows.models import CARD
from custom_nets.workflows.shipped import shipped_bundle
from scripts.teach import TAUGHT


def main(name: str, volumes_csv: str, run: str, classifier: str | None = None, threshold: float | None = None) -> None:
    """The written model card stays. The sample is public, so its names and true series UIDs are listed in plain.

    The bundle's configs stay too, but for the threshold: they are the defaults, whatever options this run had.
    """
    shipped, volumes = shipped_bundle(name), pd.read_csv(volumes_csv)
    training = volumes[volumes.group.str.startswith("train")]
    plain = {*training.series, *training.name}
    if classifier and threshold is None:
        threshold = read_json(shipped / INFERENCE)["displayable_configs"]["threshold"]
    with TemporaryDirectory() as staging:
        bundle = Path(staging, shipped.name)
        export(run, bundle, classifier, threshold)
        plain |= set(seen_in_training(TAUGHT, read_trained_on(bundle)))
        (bundle / TRAINED_ON).write_text("".join(f"{line}\n" for line in sorted(plain)))
        (bundle / CARD).unlink()
        if classifier is None:
            (bundle / "configs/train.json").unlink()
            chosen = {
                key: value for key, value in read_json(bundle / INFERENCE).items() if key == "displayable_configs"
            }
            write_json(bundle / INFERENCE, read_json(shipped / INFERENCE) | chosen)
        config = load_config(bundle, "inference.json")
        write_json(bundle / METADATA, metadata(read_json(shipped / METADATA), shipped.name, config, ["New weights."]))
        shutil.copytree(bundle, shipped, dirs_exist_ok=True)


if __name__ == "__main__":
    fire.Fire(main)
