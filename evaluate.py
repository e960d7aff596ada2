"""The same as `cgrl evaluate`. Run it with --help for the options."""

import sys

from cgrl.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
