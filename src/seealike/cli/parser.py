"""The commands and their flags. This imports nothing heavy, so that --help is instant."""

import argparse
from importlib.metadata import version

MODEL = "a registry or timm name, torchvision:NAME or file.py:function; add @FILE for a checkpoint"
DATA = "class folders or a folder with labels.csv; 'sample' is the embedded one"


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1")
    return int(text)


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"write '{text}' as KEY=VALUE")
    return key.strip(), value.strip()


def _model_flags(parser: argparse.ArgumentParser, batch: bool = True) -> None:
    own = parser.add_argument_group("your own model")
    own.add_argument("--checkpoint", metavar="FILE", help="its weights; the same as MODEL@FILE")
    own.add_argument(
        "--normalization",
        "--normalisation",
        choices=["imagenet", "half", "clip", "none"],
        help="what it was trained with; none if it takes pixels of 0..1",
    )
    own.add_argument("--classes", metavar="FILE", help="the class of each output, one a line")
    hardware = parser.add_argument_group("hardware")
    hardware.add_argument("--device", help="cuda, cuda:1, mps or cpu (default: the first present)")
    if batch:
        hardware.add_argument("--batch", type=positive, metavar="N", help="images at once")


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seealike", description="Measure how far neural networks perceive as people do."
    )
    parser.add_argument("--version", action="version", version=version("seealike"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.add_argument("--debug", action="store_true", help="show tracebacks and details")
        return sub

    add = (run := command("run", "score what is missing, then write the leaderboard")).add_argument
    add("suite", nargs="?", metavar="SUITE", help="demo (the default), standard or a TOML file")
    add(
        "-m",
        "--model",
        dest="models",
        action="append",
        metavar="MODEL",
        help=f"{MODEL}; or a TOML list",
    )
    add("-b", "--benchmark", dest="benchmarks", action="append", metavar="BENCHMARK",
        help="metamers, masking, scrambling, localization or behavior")  # fmt: skip
    add("--data", metavar="PATH", help=DATA)
    add("--humans", metavar="PATH", help="model-vs-human's trial files, for behavior")
    add("--limit", type=positive, metavar="N", help="use N images, spread over the classes")
    add("--set", dest="settings", type=assignment, action="append", metavar="BENCHMARK.KEY=VALUE",
        help="change a setting, like metamers.protocol=fast")  # fmt: skip
    add("--out", metavar="DIR", help="the results folder (default: results)")
    _model_flags(run)

    add = command("models", "list the registry").add_argument
    add("pattern", nargs="?", metavar="PATTERN", help="part of a name, family or regime")

    add = (
        check := command("check", "find faults in a model's set-up, and time a suite")
    ).add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("--data", metavar="PATH", help=DATA)
    add("--suite", help="the suite to time (default: standard)")
    _model_flags(check, batch=False)

    add = (metamers := command("metamers", "synthesise and judge metamers alone")).add_argument
    add("-m", "--model", required=True, help=MODEL)
    add("--stage", dest="stages", action="append", required=True, metavar="STAGE",
        help="a stage from `seealike check`, a module's path, or all")  # fmt: skip
    add("--data", metavar="PATH", help=f"any folder of images; or {DATA}")
    add("--protocol", metavar="NAME", help="paper (the default), fast or demo")
    add("--steps", type=int, metavar="N", help="depart from the protocol's number of steps")
    add("--limit", type=positive, metavar="N", help="use N images, spread over the classes")
    add("--set", dest="settings", type=assignment, action="append", metavar="KEY=VALUE",
        help="change another setting, like null_data=sample")  # fmt: skip
    add("--seed", type=int, metavar="N", help="of the starting noise (default: 0)")
    add("--out", metavar="DIR", required=True)
    _model_flags(metamers)

    add = command("leaderboard", "rebuild the leaderboard from results folders").add_argument
    add("folders", nargs="+", metavar="DIR")
    add("--out", metavar="DIR", help="where to write it (default: the first folder)")

    add = command("compare", "write the statistical report, and the files for a paper").add_argument
    add("folder", nargs="?", metavar="DIR", help="a results folder")
    add("names", nargs="*", metavar="MODEL", help="only these models (default: all)")
    add(
        "-m",
        "--model",
        dest="models",
        action="append",
        metavar="MODEL",
        help="the same, without DIR",
    )
    add("--group", dest="groups", action="append", metavar="NAME=PATTERN",
        help="a group, like robust='*_adv*'; or regime, family or training_data")  # fmt: skip
    add("--humans", metavar="FILE", help="people's metamer trials, or their accuracies by stage")
    add("--observers", metavar="FILE", help="other models' recognition of metamers, as counts")
    add("--drop-stage", dest="drop_stages", action="append", metavar="STAGE",
        help="leave a stage out of the analyses of those two")  # fmt: skip
    add("--power", metavar="DIFFERENCE", help="plan a study that can find this difference")
    add("--set", dest="settings", type=assignment, action="append", metavar="power.KEY=VALUE",
        help="an assumption of the plan, like power.baseline=0.2")  # fmt: skip
    add("--resamples", type=positive, metavar="N", help="of the bootstrap (default: 10000)")
    add("--out", metavar="DIR", help="where to write it (default: DIR, or else report)")

    add = command("data", "list, download and check data sets").add_argument
    add("action", nargs="?", choices=["list", "download", "check"], default="list")
    add("names", nargs="*", metavar="NAME", help="sets to download, or all; folders to check")
    add("--out", metavar="DIR", help="where the sets go (default: data)")
    add("--mirror", metavar="URL", help="a copy to download from, in the authors' layout")
    return parser
