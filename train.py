"""Train a detector. Run the same command again to carry on; see --help."""

from votelab.utils.startup import lasting_imports

with lasting_imports():
    from votelab.engine.cli import reporting
    from votelab.engine.training import parse_flags, train


def main() -> None:
    with reporting():
        train(parse_flags())


if __name__ == "__main__":
    main()
