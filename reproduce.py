"""Train and score the rows of a paper's table, or of your own; see --help."""

from votelab.utils.startup import lasting_imports

with lasting_imports():
    from votelab.engine.cli import parse_known, reporting
    from votelab.engine.tables import ReproduceOptions, reproduce


def main() -> None:
    with reporting():
        reproduce(*parse_known(ReproduceOptions))


if __name__ == "__main__":
    main()
