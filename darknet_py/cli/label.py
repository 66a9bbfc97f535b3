"""``darknet-py label``: serves a page on which boxes are drawn and mended."""

from pathlib import Path
from typing import Any

import click

from darknet_py.cli import options
from darknet_py.cli.console import echo
from darknet_py.cli.options import PATH


@click.command()
@click.argument("folder", type=PATH)
@click.option(
    "--model",
    type=PATH,
    metavar="MODEL",
    help="Propose boxes with a project, a published model, an exported file or a cfg.",
)
@click.option("--weights", type=PATH, metavar="FILE", help="The weights for that cfg or project.")
@click.option("--classes", multiple=True, metavar="A,B", help="Add these classes, and propose no others.")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="The port. The default is the last one used."
)
@options.device_options
def label(folder: Path, **flags: Any) -> None:
    """Draw and mend boxes in the browser, with a model's help.

    FOLDER holds images, with or without YOLO text labels, or is a project. Each change is saved at once.
    """
    from darknet_py.project.editor.label import label as serve_page

    with serve_page(folder, **flags) as page:
        echo("\n".join(page.lines()))
        echo("Each change is saved at once. Press Ctrl-C here when you have finished.", err=True)
        page.wait()
    echo("\n".join(page.lines()), err=True)
