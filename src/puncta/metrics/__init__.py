"""How far a decoded cloud is from its original, as MPEG's `pc_error` measures it."""

from puncta.metrics.bjontegaard import bd_rate
from puncta.metrics.distortion import Distortion, Reference, compare, yuv_psnr

__all__ = ["Distortion", "Reference", "bd_rate", "compare", "yuv_psnr"]
