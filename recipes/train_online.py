"""Fine-tune the correction network of `online` on your speech, and save a model for --model.

Some speakers are held out, and the weights with the higher mean gain on them are saved. It takes
up to about five minutes, and needs PyTorch: pip install -e ".[train]".
"""

import argparse
from importlib.util import find_spec
from pathlib import Path

lazy from online_stage import fine_tuning, pretraining

from speechnlp.adaptive.online.config import CONFIGS
from speechnlp.util.checks import InputError
from speechnlp.util.progress import enable_progress

FINE_TUNING_OPTIONS = "effort", "rate", "speaker", "labels", "seed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, metavar="FOLDER", help="directory of recordings")
    output = parser.add_mutually_exclusive_group(required=True)
    output.add_argument("--save", type=Path, metavar="MODEL", help="the model file to write")
    output.add_argument(
        "--rebuild",
        type=Path,
        metavar="DIR",
        help="instead, train all four pretrained networks from scratch into DIR, in about an hour",
    )
    parser.add_argument("--effort", choices=CONFIGS, help="preset of online (default: normal)")
    parser.add_argument(
        "--rate", type=int, help="sample rate in Hz (default: the effective rate, up to 16000)"
    )
    parser.add_argument(
        "--speaker", metavar="PATTERN", help="path pattern of the speaker, such as '{speaker}/*'"
    )
    parser.add_argument("--labels", type=Path, metavar="TABLE", help="table of speakers by file")
    parser.add_argument(
        "--seed", type=int, help="random seed of the held-out split and of training (default: 0)"
    )
    parser.add_argument(
        "--size", type=float, default=1.0, help="factor on the training budget; 0.01 for a trial"
    )
    arguments = parser.parse_args()
    values = vars(arguments)
    options = {name: values[name] for name in FINE_TUNING_OPTIONS if values[name] is not None}
    if arguments.rebuild and options:
        parser.error(f"--{next(iter(options))} cannot be combined with --rebuild")
    if not 0 < arguments.size <= 10:
        parser.error(f"--size must be above 0 and at most 10, not {arguments.size:g}")
    if not find_spec("torch"):
        parser.exit(2, 'This needs PyTorch: pip install -e ".[train]"\n')

    directory, budget_scale = arguments.directory, arguments.size
    try:
        with enable_progress():
            if arguments.rebuild:
                pretraining.train_all_networks(directory, arguments.rebuild, budget_scale)
            else:
                fine_tuning.fine_tune_network(directory, arguments.save, budget_scale, **options)
    except InputError as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
