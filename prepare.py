"""Prepare a data set for training, or check your own labels. See --help."""

from votelab.utils.startup import lasting_imports

with lasting_imports():
    from votelab.engine import cli
    from votelab.engine.preparation import PrepareOptions, prepare


def main() -> None:
    cli.run(prepare, PrepareOptions)


if __name__ == "__main__":
    main()
