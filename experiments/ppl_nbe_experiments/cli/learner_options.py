"""The options for the mixture's learner, which `fit` and `compare` share."""

from enum import StrEnum
from typing import Annotated

from typer import Option


class Recipe(StrEnum):
    ensemble = "ensemble"
    paper = "paper"


RecipeOption = Annotated[Recipe, Option(help="Our learner, or the paper's.")]
EffortOption = Annotated[float, Option(help="Scales the runs that our learner averages.")]
