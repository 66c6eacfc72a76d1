"""The verbs of the Python API. The package's top level offers each of them."""

from puncta.api.checking import info, verify
from puncta.api.clouds import decode, encode, read, write
from puncta.api.decoding import decode_file
from puncta.api.encoding import encode_file, encode_files
from puncta.api.opened import Opened, open
from puncta.api.recorder import Recorder
from puncta.api.summary import Summary
from puncta.cloud import Cloud
from puncta.codec.info import Info

__all__ = [
    "Cloud",
    "Info",
    "Opened",
    "Recorder",
    "Summary",
    "decode",
    "decode_file",
    "encode",
    "encode_file",
    "encode_files",
    "info",
    "open",
    "read",
    "verify",
    "write",
]
