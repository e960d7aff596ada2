"""The same as `cgrl train`. Run it with --help for the options."""

import sys

from cgrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
