import pytest
import torch

from custom_nets import InputError
from custom_nets.blocks.cqam import CQAM
from custom_nets.networks.encoder import Encoder, Layout
from custom_nets.networks.fast import folded
from custom_nets.networks.weights import load_weights, save_weights
from custom_nets.workflows.bundle_docs import parameter_count
from custom_nets.workflows.bundles import load_config
from custom_nets.workflows.shipped import shipped_bundle
from tests.support.running import CONFIGS


def network_of(name, *overlays):
    config = load_config(shipped_bundle(name), "train.json", [CONFIGS / overlay for overlay in overlays])
    return config.get_parsed_content("network_def")


def output_shapes(network, side):
    """Each module's output as side and channels, found without computing it."""
    shapes = {}
    for name, module in network.to("meta").named_modules():
        module.register_forward_hook(
            lambda _, __, out, name=name: shapes.setdefault(name, []).append(
                getattr(out, "shape", (0, 0, 0))[1:3][::-1]
            )
        )
    network(torch.empty(2, 1, side, side, side, device="meta"))
    return shapes


def test_cann_paper_preset_has_the_shapes_of_table_1():
    network = network_of("cann", "cann_paper.json")
    shapes = output_shapes(network, 96)
    table = {
        "encoder.stem": (96, 24),
        "encoder.stages.0": (96, 32),
        "encoder.stages.1": (48, 64),
        "encoder.stages.2": (24, 64),
        "encoder.stages.3": (12, 64),
        "decoder.0.up": (12, 64),
        "decoder.0.gate": (12, 64),
        "decoder.0": (12, 64),
        "decoder.1.up": (24, 64),
        "decoder.1.gate": (24, 64),
        "decoder.1": (24, 128),
        "interaction": (24, 128),
        "head.0": (24, 64),
        "head": (24, 15),
    }
    assert {name: shapes[name][0] for name in table} == table
    assert shapes["encoder.pool"] == [(48, 32), (24, 64), (12, 64), (6, 64)]
    assert [len(stage) for stage in network.encoder.stages] == [2, 2, 3, 3]
    assert parameter_count(network) == pytest.approx(5.37e6, rel=0.005)


def test_msa_paper_preset_goes_down_to_6_and_back_to_24_at_about_half_the_baselines_size():
    network = network_of("msa", "msa_paper.json")
    shapes = output_shapes(network, 96)
    assert [shapes[name][0] for name in ("encoder.stages.3", "decoder.1", "head")] == [(6, 64), (24, 128), (24, 15)]
    baseline = network_of("msa", "msa_paper.json", "ablations/msa_residual.json")
    assert 0.45 < parameter_count(network) / parameter_count(baseline) < 0.7


def test_classifier_paper_preset_takes_48_cubed():
    network = network_of("fpr", "fpr_paper.json")
    shapes = output_shapes(network, network.crop_size)
    assert [shapes[name][0] for name in ("encoder.stem", "pool", "head")] == [(48, 24), (3, 64), (1,)]


@pytest.mark.parametrize("name", ["msa", "cann", "fpr"])
def test_folding_changes_no_output(name):
    network, image = network_of(name), torch.randn(2, 1, *[32 if name == "fpr" else 48] * 3)
    network(image)  # gives batch norm statistics that are not the identity
    fast = folded(network)
    torch.testing.assert_close(fast(image), network.eval()(image), atol=1e-4, rtol=1e-4)
    assert parameter_count(fast) < parameter_count(network)


def test_weights_that_do_not_fit_are_an_error_even_when_leniency_is_asked_for(tmp_path):
    network = network_of("msa")
    save_weights(network_of("cann"), tmp_path / "other.pt")
    torch.save({"state_dict": network.state_dict()}, tmp_path / "wrapped.pt")
    for name in ("other.pt", "wrapped.pt"):
        with pytest.raises(InputError, match="do not fit"):
            load_weights(network, tmp_path / name)
    with pytest.raises(RuntimeError, match="Missing key"):
        network.load_state_dict({}, strict=False)


def test_weights_that_hold_objects_are_refused(tmp_path):
    torch.save({"object": tmp_path}, tmp_path / "model.pt")
    with pytest.raises(InputError, match="more than tensors"):
        load_weights(network_of("msa"), tmp_path / "model.pt")


def test_the_light_layout_keeps_attention_to_the_coarse_stage_and_convolves_once_in_half_resolution():
    network = network_of("msa", "light.json")
    shapes = output_shapes(network, 96)
    assert [shapes[name][0][0] for name in ("encoder.stem.0", "encoder.stem.3", "head")] == [48, 24, 24]
    assert {shapes[name][0][0] for name, module in network.named_modules() if isinstance(module, CQAM)} == {12}


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("stem_stride", [1, 2])
def test_a_stem_gives_the_same_slab_by_slab(stem_stride, strided):
    encoder = Encoder(Layout("residual", 8, stem_stride, [8, 8], [1, 1], first_width=4, strided_stem=strided)).eval()
    image = torch.randn(1, 1, 88, 16, 16)
    whole, encoder.slab, sides = encoder(image), 16, []
    torch.testing.assert_close(torch.jit.script(encoder)(image), whole)
    encoder.stem.register_forward_pre_hook(lambda _, inputs: sides.append(inputs[0].shape[2]))
    torch.testing.assert_close(encoder(image), whole)
    assert max(sides) <= 24
