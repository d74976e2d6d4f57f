"""Argument parsers built from the options that the real tools' parsers accept."""

import argparse
import json

from tools.host import DATA

_TYPES = {"int": int, "lower": str.lower, "upper": str.upper}
_TRUTH = {"y": True, "yes": True, "t": True, "true": True, "on": True, "1": True}
_TRUTH |= {"n": False, "no": False, "f": False, "false": False, "off": False, "0": False}


def recorded_options(tool, version, mode=None):
    """The options by their last flag, for a caller to adjust to another release."""
    parser = json.loads((DATA / "flags" / f"{tool}.json").read_text())["versions"][version]
    options = (parser["subcommands"][mode] if mode else parser)["options"]
    return {max(option["flags"], key=len, default="remaining"): option for option in options}


def option(*flags, nargs=None, choices=None, action="store"):
    dest = flags[-1].lstrip("-").replace("-", "_")
    return {"flags": list(flags), "dest": dest, "nargs": nargs, "choices": choices, "action": action}


def build_parser(prog, options):
    parser = argparse.ArgumentParser(prog=prog, allow_abbrev=False)
    for entry in options.values():
        if not entry["flags"]:
            parser.add_argument(entry["dest"], nargs=argparse.REMAINDER)
        elif entry["action"] != "help":
            parser.add_argument(*entry["flags"], dest=entry["dest"], **_keywords(entry))
    return parser


def _keywords(entry):
    if entry["nargs"] == 0:
        return {"action": "store_true"}
    if entry["action"] == "optional_bool":
        return {"nargs": "?", "const": True, "type": lambda text: _TRUTH[text.lower()]}
    return {
        "action": "append" if entry["action"] == "append" else "store",
        "nargs": entry["nargs"],
        "choices": entry["choices"],
        "type": _TYPES.get(entry.get("type"), str),
        "required": entry.get("required", False),
    }
