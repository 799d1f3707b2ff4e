"""Downloads or exports models of the set."""

import argparse

from bench.models import GROUPS, RECIPES, is_made, model_path, select


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev models", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"a model, or one of {', '.join(GROUPS)}")
    parser.add_argument("--download", action="store_true", help="only print the names of those that need the exporter")
    arguments = parser.parse_args()

    names = select(arguments.names or GROUPS)
    twins = [twin for name in names if (twin := RECIPES[name].float_twin)]
    for name in select(twins + names):
        if arguments.download and RECIPES[name].needs_exporter and not is_made(name):
            print(name)
        else:
            model_path(name)


main()
