"""Generated clouds that each lead the planner down another path."""

import numpy as np
from scipy.ndimage import binary_erosion

from puncta import Cloud
from puncta.training.sensors import random_sensor, simulated_sweep


def ball(radius=40):
    """A coloured shell of voxels, sorted."""
    x, y, z = np.ogrid[-radius : radius + 1, -radius : radius + 1, -radius : radius + 1]
    cells = np.argwhere(np.abs(x * x + y * y + z * z - (radius - 1) ** 2) < radius)
    grain = np.random.default_rng(0).integers(0, 3, cells.shape)
    red, green, blue = (cells * 120 // radius + grain).astype("u1").T
    return Cloud(cells.astype("f4"), red=red, green=green, blue=blue)


def pebble(radius=40):
    """Voxels of a closed surface with bumps of several sizes, and no other field."""
    size = radius * 5 // 4
    x, y, z = np.mgrid[-size:size, -size:size, -size:size] / radius
    fine = x * radius / 9, y * radius / 7, z * radius / 8

    def wave(t):  # not the sine, whose last bits differ between systems
        t = t % 2 - 1
        return 4 * t * (1 - np.abs(t))

    bumps = 0.15 * wave(1.3 * x + y) * wave(1.7 * z - y) + 3 / radius * np.prod(
        [*map(wave, fine)], 0
    )
    inside = x * x + 1.3 * y * y + 0.9 * z * z < 1 + bumps
    return Cloud(np.argwhere(inside & ~binary_erosion(inside)).astype("f4"))


def shuffled(cloud):
    return Cloud.from_records(np.random.default_rng(1).permutation(cloud.records))


def depth_view(width=120, height=90):
    """What a depth camera gives: millimetres along z, times each pixel's ray."""
    v, u = np.mgrid[:height, :width].reshape(2, -1).astype("f4")
    grain = np.random.default_rng(2).integers(0, 4, len(u))
    z = ((900 + 2 * u + (u - v) ** 2 // 90 + grain) / 1000).astype("f4")
    x, y = (u - np.float32(59.5)) * z / 525, (v - np.float32(44.5)) * z / 525
    packed = (u.astype("u4") << 16 | v.astype("u4") << 8 | grain.astype("u4")).view("f4")
    return Cloud(np.stack([x, y, z], 1), rgb=packed)


def oriented(count=4000):
    """Points on no grid, with unit normals, a clock, a label and some repeats."""
    rng = np.random.default_rng(3)
    normals = rng.random((count, 3)) - 0.5
    normals /= np.sqrt(np.square(normals).sum(1, keepdims=True))
    normals[1::50] = normals[::50]
    nx, ny, nz = normals.astype("f4").T
    time = 1.6e9 + np.arange(count) / 1024
    label = (normals[:, 0] > 0).astype("i2") * 700 - 3
    return Cloud((3 * normals).astype("f4"), nx=nx, ny=ny, nz=nz, time=time, label=label)


def sweep(by_ring, lasers=16, columns=200):
    """A small one from a moving sensor, with a few records that hold no return."""
    rng = np.random.default_rng(2)
    sensor = random_sensor(rng, lasers, columns=columns, by_ring=by_ring, compensated=by_ring)
    records = simulated_sweep(rng, sensor, extras=("ring", "time"))
    records["x"][::300] = np.nan
    return Cloud.from_records(records)


def flight(count=12_000):
    """Scan lines over rolling ground with second echoes. Whole numbers, so alike on any machine."""
    rng = np.random.default_rng(0)
    pulse = np.sort(np.concatenate([np.arange(count), rng.choice(count, count // 4, False)]))[
        :count
    ]
    is_second = np.diff(pulse, prepend=-1) == 0
    is_first = np.roll(is_second, -1)
    line, step = np.divmod(pulse, 150)
    z = abs(step - 60) * 2 + line * 3 + rng.integers(0, 4, count)
    z += is_first * rng.integers(200, 1500, count)
    x, y = 10_000 + step * 37 - z * (step - 75) // 300, 50_000 + line * 45 + step * 3 - z // 8
    green = (100 + abs(x // 40 % 50 - 25) + y // 90 % 7).astype("u2")
    return Cloud(
        np.stack([x, y, z], 1).astype("i4"),
        intensity=(np.where(is_first, 100, 400) + rng.integers(0, 30, count)).astype("u2"),
        bit_fields=np.select([is_first, is_second], [0x21, 0x22], 0x11).astype("u1"),
        classification=np.where(is_first, 5, 2).astype("u1"),
        point_source_id=(line // 40).astype("u2"),
        gps_time=3e8 + (line * 900 + step) / 2**19,
        red=green + 9,
        green=green,
    ).records
