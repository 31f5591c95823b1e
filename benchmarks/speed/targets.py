"""Time every speed target beside its peer, check that the answers agree, and print one table.

    pip install -e ".[speed]"
    pip install --no-deps grad-cam ttach
    python benchmarks/speed/targets.py

Each part is a script of its own here, with options for other models and sizes.
"""

from argparse import Namespace
from importlib import import_module

import timing

PARTS = ["synthesis", "protocols", "attribution", "boxes", "heatmap", "nmf", "consistency", "audio"]
PARTS += ["commands"]
parser = timing.parser(__doc__, results="")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")


def rows(options):
    for part in map(import_module, options.parts or PARTS):
        yield from part.rows(part.parser.parse_args([], Namespace(**vars(options))))


if __name__ == "__main__":
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")

    from seealike.models import hardware

    print(hardware.describe_device(hardware.pick_device()), end="\n\n")
    timing.show(rows(options))
