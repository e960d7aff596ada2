"""`python -m cgrl`, for where the `cgrl` command isn't on the path."""

from cgrl.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
