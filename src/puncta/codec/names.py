"""The names that outputs get. Loads no NumPy."""

from pathlib import Path

STREAM_SUFFIX = ".pnc"


def is_stream(path: Path) -> bool:
    return path.suffix.lower() == STREAM_SUFFIX


def plain_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def output_name(source: Path, target: Path | None, suffix: str) -> Path:
    """`target`, unless it is missing or a folder: then the source's name, with `suffix`."""
    if target is not None and not target.is_dir():
        return target
    return (target or source.parent) / (plain_name(source).stem + suffix)


def decoded_name(source: Path, target: Path | None, suffix: str, is_copc: bool) -> Path:
    """As `output_name`, but plain LAZ does not pass for COPC."""
    name = output_name(source, target, suffix)
    if name != target and not is_copc and name.name.lower().endswith(".copc.laz"):
        return name.with_suffix("").with_suffix(suffix)
    return name
