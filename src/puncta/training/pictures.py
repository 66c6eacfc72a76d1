"""Random changes to a texture, like the differences between subjects and between cameras."""

import io

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from puncta.training.chance import happens, log_uniform

TO_YCC = np.array(
    [[0.299, 0.587, 0.114], [-0.1687, -0.3313, 0.5], [0.5, -0.4187, -0.0813]], np.float32
)
FROM_YCC = np.linalg.inv(TO_YCC)


def photographed(texture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An RGB picture, as another camera would have seen a like subject under another light."""
    planes = np.tensordot(TO_YCC, texture.astype(np.float32), (1, 2))
    _regrade(planes, rng)
    if happens(rng, 0.35):
        _print_pattern(planes, rng)
    if happens(rng, 0.5):
        planes *= 1 + _weave(planes.shape[1:], rng)
    if happens(rng, 0.3):
        planes = _blurred(planes, log_uniform(rng, 0.4, 1.5))
    if happens(rng, 0.85):
        _add_sensor_noise(planes, rng)
    if happens(rng, 0.25):
        planes[0] += rng.uniform(0.3, 1.5) * (planes[0] - _blurred(planes[0], rng.uniform(0.7, 2)))
    if happens(rng, 0.25):
        planes[1:] = [_halved(chroma) for chroma in planes[1:]]
    picture = np.rint(np.tensordot(planes, FROM_YCC, (0, 1))).clip(0, 255).astype(np.uint8)
    return _through_jpeg(picture, rng) if happens(rng, 0.25) else picture


def resized(texture: np.ndarray, scale: float) -> np.ndarray:
    size = [max(2, round(side * scale)) for side in texture.shape[1::-1]]
    image = Image.fromarray(texture).resize(size, Image.Resampling.BICUBIC, reducing_gap=1.0)
    return np.asarray(image)


def _blurred(planes: np.ndarray, sigma: float | tuple[float, float]) -> np.ndarray:
    return gaussian_filter(planes, sigma, truncate=2.5, axes=(-2, -1))


def _noise(shape: tuple[int, ...], rng: np.random.Generator, grain: float) -> np.ndarray:
    """Noise of unit variance, alike over about `grain` texels."""
    if grain > 1.5:  # made small and enlarged, which is much quicker than a wide blur
        small = _noise(tuple(int(side / grain) + 2 for side in shape), rng, 1.0)
        return np.asarray(
            Image.fromarray(small).resize(list(shape[::-1]), Image.Resampling.BICUBIC)
        )
    noise = rng.standard_normal(shape, np.float32)
    if grain > 0.35:
        noise = _blurred(noise, grain)
    return noise / noise.std()


def _regrade(planes: np.ndarray, rng: np.random.Generator) -> None:
    """Change hue, saturation, contrast and exposure, at times far enough to clip."""
    if happens(rng, 0.6):
        angle = rng.uniform(0, 2 * np.pi) if happens(rng, 0.5) else rng.normal(0, 0.3)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn *= log_uniform(rng, 0.3, 1.8)
        planes[1:] = np.tensordot(turn.astype(np.float32), planes[1:], 1)
    if happens(rng, 0.5):
        mean = planes[0].mean()
        planes[0] = (mean + (planes[0] - mean) * log_uniform(rng, 0.6, 2)).clip(2)
    if happens(rng, 0.6):
        planes *= log_uniform(rng, 0.3, 1.4)
    if happens(rng, 0.85):  # most cameras are set to keep the highlights
        planes *= min(1, rng.uniform(190, 240) / max(np.quantile(planes[0, ::8, ::8], 0.98), 1))


def _print_pattern(planes: np.ndarray, rng: np.random.Generator) -> None:
    """Dye shapes or stripes in a few colours, with the picture's brightness as their shading."""
    shape = planes.shape[1:]
    size = log_uniform(rng, 1.6, 14)
    field = _noise(shape, rng, size)
    if happens(rng, 0.35):
        rows, columns = np.ogrid[: shape[0], : shape[1]]
        phase = (rows * rng.normal() + columns * rng.normal()) / size
        field = 1.5 * np.sin(phase.astype(np.float32) + _noise(shape, rng, 40))
    inks = int(rng.integers(2, 7))
    greys = rng.uniform(15, 220, (inks, 1))
    palette = (greys * np.exp(rng.normal(0, rng.uniform(0.05, 0.6), (inks, 3)))).clip(0, 255)
    ink = np.searchsorted(np.sort(rng.normal(0, 0.8, inks - 1)), field)
    dyed = _blurred((TO_YCC @ palette.T).astype(np.float32)[:, ink], rng.uniform(0.5, 1.1))
    dyed *= 0.6 + 0.4 * planes[0] / max(planes[0].mean(), 1)
    cover = (8 * (_noise(shape, rng, 100) + rng.uniform(-0.5, 1.5))).clip(0, 1)
    planes += cover * (dyed - planes)


def _weave(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Relative changes of brightness from threads, hair or pores, stronger in some places."""
    grain = _noise(shape, rng, log_uniform(rng, 0.4, 3))
    if happens(rng, 0.4):
        grain = 1.5 * _blurred(grain, (0, rng.uniform(1, 3)))
    return grain * np.exp(0.6 * _noise(shape, rng, 60)) * log_uniform(rng, 0.01, 0.1)


def _add_sensor_noise(planes: np.ndarray, rng: np.random.Generator) -> None:
    shape = planes.shape[1:]
    # Gamma and shot noise pull opposite ways, so either the dark or the light is the noisier.
    level = (planes[0].clip(10, 255) / 100) ** np.float32(rng.uniform(-0.3, 0.6))
    level *= log_uniform(rng, 0.4, 5)
    grain = log_uniform(rng, 0.3, 1.3)
    planes[0] += level * _noise(shape, rng, grain)
    level *= log_uniform(rng, 0.15, 1.1)
    grain *= log_uniform(rng, 1, 3)
    for chroma in planes[1:]:
        chroma += level * _noise(shape, rng, grain)


def _halved(chroma: np.ndarray) -> np.ndarray:
    image = Image.fromarray(chroma)
    return np.asarray(image.reduce(2).resize(image.size, Image.Resampling.BILINEAR))


def _through_jpeg(picture: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    file = io.BytesIO()
    quality, subsampling = int(rng.integers(65, 99)), int(rng.integers(0, 3))
    Image.fromarray(picture).save(file, "JPEG", quality=quality, subsampling=subsampling)
    return np.asarray(Image.open(file))
