"""`python -m custom_nets.cli`, which is what torchrun can start."""

from custom_nets.cli.startup import run

raise SystemExit(run())
