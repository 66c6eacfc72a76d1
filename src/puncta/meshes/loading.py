"""Mesh files, read through trimesh."""

import gzip
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from puncta.errors import FormatError, PunctaError
from puncta.meshes.mesh import PAINT_WIDTH, TINT, UV, WHITE_TEXTURE, Mesh


def load_mesh(path: str | Path) -> Mesh:
    """All the triangles of a file that trimesh reads, gzipped or not, placed as in its scene."""
    path = Path(path)
    scene = _load_scene(path)
    parts = []
    for node in scene.graph.nodes_geometry:
        transform, name = scene.graph[node]
        if len(getattr(scene.geometry[name], "faces", ())):
            parts.append(_placed_part(path, scene.geometry[name], transform))
    if not parts:
        raise FormatError(f"{path} has no triangles")
    return Mesh.joined(parts)


@dataclass(frozen=True)
class MeshFiles:
    """Meshes loaded afresh on each pass, so that a long sequence need not fit in memory."""

    paths: Sequence[Path]

    def __iter__(self) -> Iterator[Mesh]:
        return map(load_mesh, self.paths)


def _load_scene(path: Path) -> Any:
    try:
        import PIL  # noqa: F401  (without it, trimesh drops textures silently)
        import trimesh
    except ImportError as error:
        raise PunctaError(
            f"reading meshes needs {error.name}: pip install '.[train]' in puncta's folder"
        ) from error
    data = path.read_bytes()
    gzipped = path.suffix.lower() == ".gz"
    file_type = Path(path.stem if gzipped else path.name).suffix[1:].lower()
    try:
        return trimesh.load_scene(
            io.BytesIO(gzip.decompress(data) if gzipped else data),
            file_type=file_type,
            resolver=trimesh.resolvers.FilePathResolver(str(path)),
            process=False,
        )
    except Exception as error:  # trimesh's parsers raise whatever they happen to run into
        cause = " ".join(str(error).split()) or type(error).__name__
        raise FormatError(f"{path} cannot be read as a mesh: {cause}") from error


def _placed_part(path: Path, part: Any, transform: np.ndarray) -> Mesh:
    faces = np.asarray(part.faces)
    if faces.min() < 0 or faces.max() >= len(part.vertices):
        raise FormatError(f"{path} has a face that names a missing vertex")
    corners = np.asarray(part.vertices)[faces]
    if not np.isfinite(corners).all():
        raise FormatError(f"{path} has a vertex that is not finite")
    paint = np.ones((len(faces), 3, PAINT_WIDTH), np.float32)
    texture = _texture(path, part.visual)
    if texture is not None:
        paint[..., UV] = np.nan_to_num(part.visual.uv[faces, :2], posinf=0, neginf=0)
        paint[..., 1] = 1 - paint[..., 1]  # trimesh counts v from the bottom
    tints = _tints(part.visual, faces, textured=texture is not None)
    for tint in tints:
        paint[..., TINT] *= _unit_colour(tint)
    return Mesh(
        corners @ transform[:3, :3].T + transform[:3, 3],
        paint,
        np.zeros(len(faces), np.int32),
        (WHITE_TEXTURE if texture is None else texture,),
        texture is not None or bool(tints),
    )


def _texture(path: Path, visual: Any) -> np.ndarray | None:
    if visual.kind != "texture" or visual.uv is None:
        return None
    image = getattr(visual.material, "baseColorTexture", getattr(visual.material, "image", None))
    # Where a file has UVs and no picture, trimesh makes up a grey one, which has no file format.
    if image is None or (image.format is None and image.size == (2, 2)):
        return None
    try:
        return np.asarray(image.convert("RGB"))
    except OSError as error:
        raise FormatError(f"{path} has a damaged texture: {error}") from error


def _tints(visual: Any, faces: np.ndarray, textured: bool) -> list[np.ndarray]:
    """The colours that multiply the texture, each shaped to broadcast over corners."""
    if visual.kind == "vertex":
        return [visual.vertex_colors[faces]]
    if visual.kind == "face":
        return [visual.face_colors[:, None]]
    if visual.kind != "texture":
        return []
    tints = []
    if "color" in visual.vertex_attributes:
        tints.append(np.asarray(visual.vertex_attributes["color"])[faces])
    if getattr(visual.material, "baseColorFactor", None) is not None:
        tints.append(visual.material.baseColorFactor)
    # An OBJ material's texture replaces its diffuse colour, which trimesh fills in when absent.
    elif not textured and "kd" in getattr(visual.material, "kwargs", ()):
        tints.append(visual.material.diffuse)
    return tints


def _unit_colour(colour: np.ndarray) -> np.ndarray:
    full = np.iinfo(colour.dtype).max if colour.dtype.kind in "iu" else 1
    return np.nan_to_num(colour[..., :3] / full)
