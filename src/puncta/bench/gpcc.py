"""MPEG's G-PCC, through its reference program `tmc3`, under version 23's common test conditions."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from puncta.bench.contender import Contender
from puncta.bench.grid import Grid
from puncta.bench.timing import Step, log_of
from puncta.codec.records import box_of
from puncta.formats import read

Options = dict[str, object]

PROGRAM = "tmc3"
QPS = (22, 28, 34, 40, 46)
OCTREE: Options = {
    "neighbourAvailBoundaryLog2": 8,
    "intra_pred_max_node_size_log2": 6,
    "minQtbtSizeLog2": 0,
}
OCTREE_OF_KIND: dict[str, Options] = {
    "solid": OCTREE | {"inferredDirectCodingMode": 1, "maxNumQtBtBeforeOt": 4, "planarEnabled": 0},
    "sparse": OCTREE | {"inferredDirectCodingMode": 1, "maxNumQtBtBeforeOt": 4, "planarEnabled": 1},
    "sweep": OCTREE
    | {"inferredDirectCodingMode": 3, "maxNumQtBtBeforeOt": 6, "planarModeIdcmUse": 32},
}
PREDICTIVE_TREE: Options = {
    "geomTreeType": 1,
    "predGeomSort": 0,
    "angularEnabled": 1,
    "planarBufferDisabled": 1,
    "positionAzimuthScaleLog2": 12,
    "positionAzimuthSpeed": 1647,
    "resRContextQphiThresholdPresentFlag": 1,
    "resRContextQphiThreshold": 0,
}
PREDICTING: Options = {
    "transformType": 1,
    "numberOfNearestNeighborsInPrediction": 3,
    "intraLodPredictionSkipLayers": 0,
    "adaptivePredictionThreshold": 64,
    "qp": 4,
}
EXACT_COLOUR = PREDICTING | {
    "levelOfDetailCount": 12,
    "interComponentPredictionEnabled": 0,
    "qpChromaOffset": 0,
    "colourMatrix": 8,
}
EXACT_REFLECTANCE = PREDICTING | {"levelOfDetailCount": 0, "direct_avg_predictor_disabled_flag": 1}
RAHT: Options = {"transformType": 0, "rahtPredictionSearchRange": 50000}
TRISOUP: Options = OCTREE | {
    "inferredDirectCodingMode": 0,
    "planarEnabled": 0,
    "trisoupQuantizationBits": 2,
    "trisoupFineRayTracingEnabled": 0,
    "trisoupImprovedEncoderEnabled": 1,
    "sliceMaxPointsTrisoup": 1_100_000,
    "sliceMaxPoints": 1_000_000,
    "sliceMinPoints": 449_000,
}
OWN_MOTION: Options = {"globalMotionEnabled": 1, "globalMotionSrcType": 1, "lpuType": 1}
"""For a sweep's octree. The common test conditions read the sensor's motion from a file."""
NODE_BITS = (2, 3, 4, 5)
SCALES = (0.75, 0.5, 0.25, 0.125)
SWEEP_STEPS = (8, 16, 32, 64, 128)
LASER_COUNTS = range(8, 129)
LEAST_RING_POINTS = 200
SHOTS_PER_TURN = 2000


def exact_contenders(grid: Grid) -> Iterator[Contender]:
    attributes = _attribute(grid, EXACT_COLOUR if "red" in grid.cloud else EXACT_REFLECTANCE)
    yield _contender("gpcc-lossless", "octree", OCTREE_OF_KIND[grid.kind] | attributes)
    if grid.kind == "sweep" and (lasers := _fitted_lasers(grid.cloud.positions.astype(float))):
        yield _contender("gpcc-lossless", "fitted lasers", PREDICTIVE_TREE | lasers | attributes)


def lossy_contenders(grid: Grid) -> Iterator[Contender]:
    chroma: Options = {"qpChromaOffset": -1} if "red" in grid.cloud else {}
    for qp in QPS:
        attributes = _attribute(grid, RAHT | chroma | {"qp": qp})
        yield _contender("gpcc-raht", f"qp {qp}", OCTREE_OF_KIND[grid.kind] | attributes)


def hybrid_contenders(grid: Grid) -> Iterator[Contender]:
    def contender(codec: str, name: str, geometry: Options, qp: int, chroma: int) -> Contender:
        offset: Options = {"qpChromaOffset": chroma} if "red" in grid.cloud else {}
        options = geometry | {"mergeDuplicatedPoints": 1}
        options |= _attribute(grid, RAHT | offset | {"qp": qp})
        return _contender(codec, f"{name}, qp {qp}", options)

    scales = {f"scale {scale}": scale for scale in SCALES}
    if grid.kind == "sweep":
        scales = {f"step {step} mm": 1 / step for step in SWEEP_STEPS}
    for (name, scale), qp in zip(scales.items(), QPS, strict=False):
        geometry = OCTREE_OF_KIND[grid.kind] | {"positionQuantizationScale": scale}
        yield contender("gpcc-octree", name, geometry, qp, -1)
    for bits, qp in zip(NODE_BITS if grid.kind == "solid" else (), QPS, strict=False):
        geometry = TRISOUP | {"trisoupNodeSizeLog2": bits}
        for refinement in ("trisoupCentroidResidualEnabled", "trisoupFaceVertexEnabled"):
            geometry[refinement] = int(bits > 2)
        yield contender("gpcc-trisoup", f"node {1 << bits}", geometry, qp, -2)


def _attribute(grid: Grid, options: Options) -> Options:
    """`attribute` comes last, because tmc3 applies to it the options that came before."""
    if "red" in grid.cloud:
        return options | {"bitdepth": 8, "attribute": "color"}
    if "reflectance" in grid.cloud:
        bits = 8 if grid.cloud["reflectance"].max() < 256 else 16
        return options | {"bitdepth": bits, "attribute": "reflectance"}
    return {}


def _fitted_lasers(positions: np.ndarray) -> Options:
    """Each laser's slope and height, for a sweep that is stored ring by ring, as KITTI's are."""
    azimuths = np.arctan2(positions[:, 1], positions[:, 0]) % (2 * np.pi)
    turns = np.split(positions, np.flatnonzero(np.diff(azimuths) < -3) + 1)
    rings = [turn for turn in turns if len(turn) > LEAST_RING_POINTS]
    if len(rings) not in LASER_COUNTS:
        return {}
    lines = np.array([np.polyfit(np.hypot(*ring.T[:2]), ring[:, 2], 1) for ring in rings])
    slopes, heights = lines[np.argsort(lines[:, 0])].T
    return {
        "numLasers": len(rings),
        "lasersTheta": ",".join(f"{angle:.6f}" for angle in np.arctan(slopes)),
        "lasersZ": ",".join(f"{-height:.1f}" for height in heights),
        "lasersNumPhiPerTurn": ",".join([str(SHOTS_PER_TURN)] * len(rings)),
    }


def _contender(codec: str, setting: str, options: Options) -> Contender:
    def encode(source: Path, stream: Path, key_interval: int = 1) -> Step:
        given: Options = {"mergeDuplicatedPoints": 0}
        if source.is_dir():
            given |= _whole_sequence(source)
        if key_interval > 1:
            given |= {"randomAccessPeriod": key_interval, "interPredictionEnabled": 1}
            # The predicting transform's inter mode crashes on colour.
            given["attributeInterPredictionEnabled"] = int(options.get("transformType") == 0)
            given |= OWN_MOTION if "planarModeIdcmUse" in options else {}
        return _step(stream, mode=0, uncompressedDataPath=_frames_of(source), **given | options)

    def decode(stream: Path, output: Path) -> Step:
        return _step(stream, mode=1, reconstructedDataPath=_frames_of(output), outputBinaryPly=1)

    return Contender(codec, setting, encode, decode, _part_sizes, takes_sequences=True)


def _whole_sequence(folder: Path) -> Options:
    """Left to itself, tmc3 would clamp every frame to the first one's box."""
    boxes = np.array([box_of(read(path).records) for path in folder.iterdir()], np.int64)
    low, high = boxes[:, :3].min(axis=0), boxes[:, 3:].max(axis=0)
    box = {"seqOrigin": low, "seqSizeWhd": high - low + 1}
    listed: Options = {name: ",".join(map(str, sides)) for name, sides in box.items()}
    return {"firstFrameNum": 0, "frameCount": len(boxes), "autoSeqBbox": 0} | listed


def _frames_of(path: Path) -> Path:
    return path / "%06d.ply" if path.is_dir() else path


def _step(stream: Path, /, **options: object) -> Step:
    options = {"compressedStreamPath": stream, "convertPlyColourspace": 1} | options
    return Step([PROGRAM, *(f"--{name}={value}" for name, value in options.items())])


def _part_sizes(stream: Path) -> dict[str, int]:
    sizes = {"geometry_bytes": 0, "attribute_bytes": 0}
    pattern = r"(positions|colors|reflectances) bitstream size (\d+)"
    for part, size in re.findall(pattern, log_of(stream).read_text()):
        sizes["geometry_bytes" if part == "positions" else "attribute_bytes"] += int(size)
    return sizes
