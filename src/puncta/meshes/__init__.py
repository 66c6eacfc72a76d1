"""Triangle meshes, and the voxel clouds made from them."""

from puncta.meshes.loading import MeshFiles, load_mesh
from puncta.meshes.mesh import Mesh
from puncta.meshes.voxelize import voxelize, voxelize_on_shared_grid

__all__ = ["Mesh", "MeshFiles", "load_mesh", "voxelize", "voxelize_on_shared_grid"]
