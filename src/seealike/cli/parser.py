"""The commands and their flags. This imports nothing heavy, so that --help is instant."""

import argparse
from functools import partial
from importlib.metadata import version
from typing import Any

MODEL = (
    "a registry or timm name, a speech model's id, torchvision:NAME, file.py:function or a trained "
    "folder; add @FILE for a checkpoint"
)
DATA = (
    "class folders or a folder with labels.csv, of images or sounds; 'sample' is the embedded one"
)
BENCHMARKS = "metamers, masking, scrambling, localization, concepts, behavior, robustness or brain"
DEVICE = "cuda, cuda:1, mps or cpu (default: the first present)"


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
    hardware.add_argument("--device", help=DEVICE)
    if batch:
        hardware.add_argument("--batch", type=positive, metavar="N", help="images at once")


def station(text: str) -> tuple[int, int]:
    mine, _, stations = text.partition("/")
    return positive(mine), positive(stations)


def _command(commands: Any, name: str, summary: str) -> argparse.ArgumentParser:
    sub = commands.add_parser(name, help=summary, description=summary)
    sub.add_argument("--debug", action="store_true", help="show tracebacks and details")
    return sub


def _study_commands(parser: argparse.ArgumentParser) -> None:
    command = partial(
        _command, parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    )

    add = command("plan", "make a study folder from a protocol and stimuli").add_argument
    add(
        "protocol",
        metavar="PROTOCOL",
        help="feather2023, geirhos2018, zhang2021, feather2023_audio or a TOML file",
    )
    add("stimuli", metavar="STIMULI", help="a results folder, or a folder of images")
    add("-b", "--benchmark", help="metamers (the default), masking or scrambling")
    add("-m", "--model", dest="models", action="append", metavar="MODEL", help="(default: all)")
    add("--set", dest="settings", type=assignment, action="append", metavar="KEY=VALUE",
        help="change a setting of the protocol, like participants=24")  # fmt: skip
    add("--out", metavar="STUDY", required=True)

    add = command("run", "run a participant, or carry on with one").add_argument
    add("study", metavar="STUDY")
    add("--participant", metavar="ID", help="a code, not a name (default: it is asked for)")
    add("--screen-width-cm", type=float, metavar="CM", help="of the monitor's lit area")
    add("--pilot", action="store_true", help="runs on any display, and is never scored")
    add("--windowed", action="store_true", help="for a pilot: not full screen")
    add("--screen", type=int, metavar="N", help="which monitor, from 0")
    add("--station", type=station, metavar="I/N", help="this is computer I of N with a copy each")

    add = command("simulate", "rehearse the study and its analysis").add_argument
    add("study", metavar="STUDY")
    add("-m", "--model", dest="models", action="append", metavar="MODEL", help="as a participant")
    add("--accuracy", dest="accuracies", type=assignment, action="append", metavar="CONDITION=P",
        help="in place of models; other conditions are always right")  # fmt: skip
    add("--participants", type=positive, metavar="N", help="(default: as planned)")

    add = command("status", "show completion, balance, exclusions and timing").add_argument
    add("folder", metavar="DIR", help="a study, or a results folder")

    add = command("import", "merge sessions into a results folder").add_argument
    add("folders", nargs="+", metavar="STUDY", help="each computer's copy")
    add("--out", metavar="DIR", help="the results folder (default: results)")

    add = command("export", "write de-identified trials and a data dictionary").add_argument
    add("folder", metavar="DIR", help="a study, or a results folder")
    add("--all", dest="everything", action="store_true", help="pilot and simulated sessions too")
    add("--out", metavar="DIR", required=True)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="seealike", description="Measure how far neural networks perceive as people do."
    )
    parser.add_argument("--version", action="version", version=version("seealike"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    command = partial(_command, commands)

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
        help=BENCHMARKS)  # fmt: skip
    add("--data", metavar="PATH", help=DATA)
    add("--humans", metavar="PATH", help="model-vs-human's trial files, for behavior")
    add("--limit", type=positive, metavar="N", help="use N images, spread over the classes")
    add("--set", dest="settings", type=assignment, action="append", metavar="BENCHMARK.KEY=VALUE",
        help="change a setting, like metamers.protocol=fast")  # fmt: skip
    add("--out", metavar="DIR", help="the results folder (default: results)")
    _model_flags(run)
    add = run.add_argument_group("many machines").add_argument
    add("--cluster", choices=["slurm", "local"], help="submit the missing work as a job array")
    add("--partition", metavar="NAME", help="of the cluster")
    add("--gpus", type=int, metavar="N", help="for each task of the array")
    add("--time", metavar="LIMIT", help="for each task, in Slurm's notation")
    add("--shard", type=station, metavar="I/N", help="do part I of N, for any other scheduler")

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

    add = (explain := command("explain", "write a page of concepts and class maps")).add_argument
    add("-m", "--model", required=True, help=MODEL)
    add("--data", metavar="PATH", help="class folders to find the concepts in")
    add("--class", dest="labels", action="append", metavar="CLASS", help="up to five to contrast")
    add("--image", dest="images", action="extend", nargs="+", metavar="FILE",
        help="to explain (default: a held-out image of each class)")  # fmt: skip
    add("--method", dest="methods", action="append", metavar="METHOD",
        help="ice, cam, bagnet or adl (default: all that apply)")  # fmt: skip
    add("--explainer", metavar="FILE", help="a saved one, in place of --data")
    add("--stage", help="where to cut the model (default: its last feature map)")
    add("--reducer", help="nmf, semi_nmf, pca or kmeans (default: the first that applies)")
    add("--concepts", type=positive, metavar="N", help="(default: 10)")
    add("--prototypes", type=positive, metavar="N", help="shown of each concept (default: 5)")
    add("--seed", type=int, metavar="N", help="(default: 0)")
    add("--out", metavar="DIR", help="(default: explanation)")
    _model_flags(explain)

    add = command("train", "train a model from a recipe").add_argument
    add(
        "recipe",
        metavar="RECIPE",
        help="adl, cam, adversarial, random, bagnet, readout, words or a TOML file",
    )
    add("--data", metavar="PATH", help="in place of the recipe's")
    add("--set", dest="settings", type=assignment, action="append", metavar="KEY=VALUE",
        help="change a setting of the recipe, like epochs=3")  # fmt: skip
    add("--device", help=DEVICE)
    add("--out", metavar="DIR", help="the trained model's folder")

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
    add("--brain", metavar="FILE", help="published brain scores, to relate to metamers")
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

    summary = "plan, run and collect a study with people"
    _study_commands(commands.add_parser("study", help=summary, description=summary))
    return parser
