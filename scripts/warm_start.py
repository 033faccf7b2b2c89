"""Initial weights for the classifier, with a detector's encoder: warm_start.py DETECTOR_WEIGHTS OUT."""

from pathlib import Path

import fire
import torch

from custom_nets.networks.weights import read_tensors, save_weights
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle


def main(detector_weights: str, out: str) -> None:
    torch.manual_seed(0)
    classifier = load_config(shipped_bundle("fpr"), "train.json").get_parsed_content("network_def")
    weights = read_tensors(Path(detector_weights))
    encoder = {name.removeprefix("encoder."): tensor for name, tensor in weights.items() if name.startswith("encoder.")}
    classifier.encoder.load_state_dict(encoder)
    save_weights(classifier, Path(out))


if __name__ == "__main__":
    fire.Fire(main)
