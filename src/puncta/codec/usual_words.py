"""The dictionary of a stream's description, which would outweigh a very small cloud without one.

Its bytes are part of the format.
"""

WORDS = (
    b"# .PCD v0.7 - Point Cloud Data file format\nVERSION 0.7\nFIELDS x y z intensity rgb\n"
    b"SIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH \nHEIGHT 1\nVIEWPOINT 0 0 0 1 0 0 0\n"
    b"POINTS \nDATA binary_compressed\n"
    b"\nproperty double x\nproperty double y\nproperty double z\nproperty uint16 reflectance"
    b"\nproperty float nx\nproperty float ny\nproperty float nz\nproperty uchar alpha"
    b"\nelement face 0\nproperty list uchar int vertex_indices\nformat ascii 1.0\ncomment "
    b"\x04\x01x\n\x00\x01y\n\x00\x01z\n\x00\tintensity\n\x00\x05kitti\x00\x00\x04fast"
    b"\x06\x01x\n\x00\x01y\n\x00\x01z\n\x00\x03red\x01\x00\x05green\x01\x00\x04blue\x01\x00\x03ply"
    b"ply\nformat binary_little_endian 1.0\nelement vertex "
    b"\nproperty float x\nproperty float y\nproperty float z"
    b"\nproperty uchar red\nproperty uchar green\nproperty uchar blue\nend_header\n\x00\x07default"
)
