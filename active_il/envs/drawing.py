"""Draws the grid environments. It needs no display."""

import os

import numpy as np

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
import pygame

_TILES = {
    "floor": "#f1efe7",
    "slippery": "#8fc1ec",
    "isolated": "#a3a7ad",
    "goal": "#f5c542",
    "water": "#16406e",
    "road": "#30343b",
    "safe": "#8d939b",
}


class Board:
    def __init__(self, shape: tuple[int, int]) -> None:
        self.size = max(min(1200 // max(shape), 36), 4)
        self.surface = pygame.Surface((shape[1] * self.size, shape[0] * self.size))

    def tile(self, cell: tuple[int, ...], kind: str) -> None:
        colour = pygame.Color(_TILES[kind])
        self.surface.fill(colour, self._box(cell))
        pygame.draw.rect(self.surface, colour.lerp("black", 0.08), self._box(cell), 1)

    def frog(self, cell: tuple[int, ...]) -> None:
        pygame.draw.circle(self.surface, "#3fb950", self._at(cell, 0, 0.05), 0.36 * self.size)
        for side in (-0.18, 0.18):
            pygame.draw.circle(self.surface, "white", self._at(cell, side, -0.22), 0.14 * self.size)
            pygame.draw.circle(self.surface, "black", self._at(cell, side, -0.24), 0.07 * self.size)

    def car(self, cell: tuple[int, ...], direction: int) -> None:
        body = self._box(cell).inflate(-0.08 * self.size, -0.36 * self.size)
        colour = "#e5534b" if direction > 0 else "#e98a2b"
        pygame.draw.rect(self.surface, colour, body, border_radius=self.size // 6)
        arrow = [self._at(cell, x * direction, y) for x, y in ((0, -0.18), (0.3, 0), (0, 0.18))]
        pygame.draw.polygon(self.surface, "white", arrow)

    def pixels(self) -> np.ndarray:
        return pygame.surfarray.array3d(self.surface).swapaxes(0, 1).copy()

    def _box(self, cell: tuple[int, ...]) -> pygame.Rect:
        return pygame.Rect(cell[1] * self.size, cell[0] * self.size, self.size, self.size)

    def _at(self, cell: tuple[int, ...], right: float, down: float) -> tuple[float, float]:
        return (cell[1] + 0.5 + right) * self.size, (cell[0] + 0.5 + down) * self.size
