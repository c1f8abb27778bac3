"""``cytowas panel``."""

from typing import Annotated

import typer

import cytowas

app = typer.Typer(no_args_is_help=True, help="Marker panels.")


@app.command("list")
def list_panels() -> None:
    """List the panels that work by name."""
    from cytowas.deconvolution.catalogue import EMBEDDED

    for panel in map(cytowas.load_panel, EMBEDDED):
        print(f"{panel.name:<14}{len(panel.cell_types):>3} types {len(panel.means):>5} CpGs  {panel.description}")


@app.command()
def show(panel: Annotated[str, typer.Argument(help="A name from 'cytowas panel list', or a table of means.")]) -> None:
    """Describe a panel: its cell types, markers and sources."""
    loaded = cytowas.load_panel(panel)
    markers = loaded.marks.value_counts().reindex(loaded.cell_types, fill_value=0)
    print(f"{loaded.name}: {loaded.description or 'a table of means'}, {len(loaded.means):,} CpGs")
    print("Markers by cell type: " + ", ".join(f"{name} {n}" for name, n in markers.items()))
    for citation in loaded.citations:
        print(f"Source: {citation.full}")
