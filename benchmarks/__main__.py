"""python -m benchmarks NAME... --data DATA"""

import typer

from .manual import fill_manual
from .results import read_results


def main(names: list[str]) -> None:
    """Run benchmarks by name. `manual` fills the manual's figures."""
    if names != ["manual"]:
        raise typer.BadParameter("The only name is `manual`.")
    fill_manual(read_results())


if __name__ == "__main__":
    typer.run(main)
