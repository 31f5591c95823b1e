"""The command line: parse, call the library, print."""

import atexit
import gc
import logging
import sys
from collections.abc import Sequence

from seealike.cli.parser import build_parser
from seealike.core.errors import SeealikeError, describe


def main(argv: Sequence[str] | None = None) -> int:
    """Exit with 0 if all went well, 1 if a model or a check failed, and 2 on bad input."""
    arguments = vars(build_parser().parse_args(argv))
    command, debug = arguments.pop("command"), arguments.pop("debug")

    # Or Python spends a second on torch's objects as they are imported, and another as it exits.
    gc.set_threshold(2000, 10, 1000)
    atexit.register(gc.freeze)

    from seealike.cli import commands

    log, handler = logging.getLogger("seealike"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.DEBUG if debug else logging.INFO)
    try:
        return getattr(commands, command)(**{k: v for k, v in arguments.items() if v is not None})
    except KeyboardInterrupt:
        print("\nStopped. The same command carries on from here.", file=sys.stderr)
        return 130
    except Exception as error:
        if debug:
            raise
        hint = "" if isinstance(error, SeealikeError) else " (--debug shows where)"
        print(f"seealike: {describe(error)}{hint}", file=sys.stderr)
        return 2
    finally:
        log.removeHandler(handler)
