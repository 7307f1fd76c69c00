"""python -m tests.conformance KIND FILE"""

import argparse
import sys

from tests.conformance.runner import KINDS, play, read_cases


def main(argv=None):
    parser = argparse.ArgumentParser(prog="python -m tests.conformance", description="Play a file of cases.")
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("file")
    arguments = parser.parse_args(argv)
    try:
        cases = read_cases(arguments.file)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {arguments.file}: {error}")
    failed = 0
    for name, case in cases:
        try:
            play(arguments.kind, case)
        except Exception as error:
            failed += 1
            print(f"FAILED {name}: {error if isinstance(error, AssertionError) else repr(error)}")
    print(f"{len(cases) - failed} passed, {failed} failed")
    return 1 if failed or not cases else 0


if __name__ == "__main__":
    sys.exit(main())
