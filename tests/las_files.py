"""LAS and COPC files made with laspy and lazrs alone."""

import io
import struct

import laspy
import lazrs
import numpy as np

FEET = 'PROJCS["a",GEOGCS["b",UNIT["degree",0.01745329252]],UNIT["foot",0.3048]]'


def survey(point_format=3, count=3000, version=None, wkt=FEET, extras=()):
    """Random in every bit, but for positions along a track."""
    random = np.random.default_rng(point_format)
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.01, 0.01, 0.001], [500_000, 4e6, -7]
    header.add_extra_dims(list(extras)) if extras else None
    if wkt:
        header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", wkt.encode() + b"\0"))
    dtype = header.point_format.dtype()
    records = random.integers(0, 256, count * dtype.itemsize, "u1").view(dtype)
    for name in dtype.names:
        if dtype[name].kind == "f":
            records[name] = random.random(count)
    records["X"], records["Y"], records["Z"] = random.integers(-40, 50, (3, count)).cumsum(axis=1)
    return laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))


def copc(per_node=400):
    """Eight nodes under an empty root, the last of them on a page of its own."""
    las = survey(7, 8 * per_node, wkt=None)
    cells = np.indices((2, 2, 2)).reshape(3, -1).T
    stored = np.random.default_rng(0).integers(0, 1000, (len(las), 3))
    las.header.scales, las.header.offsets = np.full(3, 0.01), np.zeros(3)
    las.X, las.Y, las.Z = (stored + 1000 * cells.repeat(per_node, axis=0)).T
    settings = lazrs.LazVlr.new_for_compression(7, 0, True)
    las.vlrs.append(laspy.VLR("copc", 1, "", bytes(160)))
    las.vlrs.append(laspy.VLR("laszip encodeD", 22204, "", settings.record_data()))
    plain = io.BytesIO()
    las.write(plain, do_compress=False)
    start = struct.unpack_from("<I", plain.getvalue(), 96)[0]
    file = io.BytesIO()
    file.write(plain.getvalue()[:start].replace(b"encodeD", b"encoded"))
    compressor = lazrs.LasZipCompressor(file, settings)
    compressor.compress_chunks([part.view("u1") for part in np.split(las.points.array, 8)])
    compressor.done()
    file.seek(start)
    sizes = [size for points, size in lazrs.read_chunk_table(file, settings) if points]
    data, entry = bytearray(file.getvalue()), struct.Struct("<4iQii").pack
    places, root = start + 8 + np.cumsum([0, *sizes]), len(data) + 60
    entries = [entry(1, *cells[n], places[n], sizes[n], per_node) for n in range(8)]
    pages = [entry(0, 0, 0, 0, 0, 0, 0), *entries[:7], entry(1, 1, 1, 1, root + 288, 32, -1)]
    struct.pack_into("<QI", data, 235, len(data), 2)
    struct.pack_into("<5dQQ", data, 375 + 54, 10, 10, 10, 10, 1, root, 288)
    data[104] |= 0x80
    evlr = struct.Struct("<H16sHQ32s").pack
    data += evlr(0, b"copc", 1000, 320, b"") + b"".join(pages) + entries[7]
    return bytes(data + evlr(0, b"mine", 7, 4, b"") + b"kept")
