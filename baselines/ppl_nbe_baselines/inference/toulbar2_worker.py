"""A script that reads costs as JSON, and prints toulbar2's best state and whether it finished."""

import json
import sys


def main() -> None:
    import pytoulbar2

    problem = json.load(sys.stdin)
    network = pytoulbar2.CFN(resolution=7, vac=1)
    for variable, size in enumerate(problem["sizes"]):
        network.AddVariable(f"v{variable}", range(size))
    for scope, costs in problem["factors"]:
        network.AddFunction(scope, costs)
    found = network.Solve(timeLimit=problem["seconds"])
    print(json.dumps([found and found[0], not network.Option.limited]))


if __name__ == "__main__":
    main()
