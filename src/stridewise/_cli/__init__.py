"""The `stridewise` command. Each subcommand's module offers `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence

import stridewise

from . import bench, demo, explain

_COMMANDS = {
    "demo": (demo, "draw four small examples, then check and time three ops at real size"),
    "explain": (explain, "run a script and draw what each layout and index op in it did"),
    "bench": (bench, "time the ops beside NumPy and the other libraries that are installed"),
}


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="stridewise", description=stridewise.__doc__)
    parser.add_argument(
        "--version", action="version", version=f"stridewise {stridewise.__version__}"
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    args = parser.parse_args(argv)
    try:
        status: int = _COMMANDS[args.command][0].run(args)
    except BrokenPipeError:  # As after `| head`: nobody is left to tell.
        return 1
    except (stridewise.StridewiseError, OSError) as error:
        print(f"stridewise {args.command}: {error}", file=sys.stderr)
        return 2
    return status
