"""Score a checkpoint, or a folder of box files, on a data set; see --help."""

from votelab.utils.startup import lasting_imports

with lasting_imports():
    from votelab.engine.cli import run
    from votelab.engine.evaluation import EvalOptions, evaluate


def main() -> None:
    run(evaluate, EvalOptions)


if __name__ == "__main__":
    main()
