"""Draw Fig. 2 of Subramanian et al.: leverage and discrepancy on the gridworld."""

import sys
from pathlib import Path

import numpy as np
from matplotlib import rc_context

from active_il.linear.influence import random_walk_maps
from active_il.report.figures import STYLE, draw_heat_maps


def draw(out: Path) -> None:
    world, maps = random_walk_maps(seed=100)
    regions = {"isolated": world.isolated, "slippery": world.slippery}
    with rc_context(STYLE):
        figure = draw_heat_maps(maps, [])
        for axes, (name, inside) in zip(figure.axes, regions.items(), strict=False):
            fine = np.kron(inside, np.ones((10, 10)))
            axes.contour(fine, [0.5], colors="#4cc3ff", extent=(-0.5, 17.5, -0.5, 17.5))
            axes.set_xlabel(f"{name} regions outlined")
        out.parent.mkdir(parents=True, exist_ok=True)
        figure.savefig(out, dpi=110)
    for name, inside in (regions | {"other": ~(world.isolated | world.slippery)}).items():
        medians = ", ".join(f"{key} {np.nanmedian(maps[key][inside]):.3f}" for key in maps)
        print(f"{name} cells, median: {medians}")
    print(f"Wrote {out}")


if __name__ == "__main__":
    draw(Path(sys.argv[1] if len(sys.argv) > 1 else "runs/heat_maps.png"))
