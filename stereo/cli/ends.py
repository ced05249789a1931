"""The `--ends` option: two points, as each camera shows them."""

import typer

ENDS_OPTION = typer.Option(
    "--ends", metavar="NAME=X,Y,X,Y", help="The length's ends in a raw image. Repeat for each camera."
)


def parse_ends(texts: list[str]) -> dict[str, list[list[float]]]:
    ends = {}
    for text in texts:
        name, _, numbers = text.partition("=")
        try:
            x, y, other_x, other_y = map(float, numbers.split(","))
        except ValueError:
            message = f"{text!r} needs a camera and four numbers, as in left=102.5,80,410,95."
            raise typer.BadParameter(message, param_hint="--ends") from None
        ends[name.strip()] = [[x, y], [other_x, other_y]]
    return ends
