"""Find furniture in scans, or in a simulated room; see --help."""

from votelab.utils.startup import lasting_imports

with lasting_imports():
    from votelab.engine.cli import run
    from votelab.engine.demo import DemoOptions, demo


def main() -> None:
    run(demo, DemoOptions)


if __name__ == "__main__":
    main()
