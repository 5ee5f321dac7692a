"""Measure the error rates of a statistical method on synthetic data."""

import argparse

from calibration import alerts, cards, cyclones, fields, losses, priors, series

parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
commands = parser.add_subparsers(required=True, metavar="EXPERIMENT")
for module in (series, losses, cards, fields, cyclones, alerts, priors):
    command = commands.add_parser(
        module.__name__.rpartition(".")[2], help=module.__doc__.splitlines()[0], description=module.__doc__
    )
    command.add_argument("--seed", type=int, default=0)
    module.add_arguments(command)
    command.set_defaults(run_experiment=module.run_experiment)
options = parser.parse_args()
options.run_experiment(options)
