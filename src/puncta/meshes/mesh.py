"""A mesh as separate triangles, each carrying its own colouring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

UV = slice(0, 2)
TINT = slice(2, 5)
PAINT_WIDTH = 5
WHITE_TEXTURE = np.full((1, 1, 3), 255, np.uint8)


@dataclass(frozen=True)
class Mesh:
    """The colour at a point is its texture's times its tint, which covers vertex colours too."""

    corners: np.ndarray
    """Positions: faces x 3 corners x 3 axes, float64."""
    paint: np.ndarray
    """At each corner, `UV` (from the top left of the texture) and `TINT` (0 to 1): float32."""
    texture_of_face: np.ndarray
    textures: tuple[np.ndarray, ...]
    """Each is rows x columns x RGB, uint8."""
    has_colour: bool = True

    @classmethod
    def joined(cls, parts: Sequence["Mesh"]) -> Self:
        firsts = np.cumsum([0] + [len(part.textures) for part in parts[:-1]])
        return cls(
            np.concatenate([part.corners for part in parts]),
            np.concatenate([part.paint for part in parts]),
            np.concatenate([part.texture_of_face + firsts[n] for n, part in enumerate(parts)]),
            tuple(texture for part in parts for texture in part.textures),
            any(part.has_colour for part in parts),
        )

    def with_faces(self, faces: np.ndarray) -> Self:
        """The faces that an array of indices or a mask picks."""
        return replace(
            self,
            corners=self.corners[faces],
            paint=self.paint[faces],
            texture_of_face=self.texture_of_face[faces],
        )

    def area_vectors(self) -> np.ndarray:
        """Each face's normal, as long as the face's area."""
        first, second, third = self.corners.transpose(1, 0, 2)
        return np.cross(second - first, third - first) / 2

    def areas(self) -> np.ndarray:
        return np.linalg.norm(self.area_vectors(), axis=1)
