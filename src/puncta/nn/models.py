"""Model files: named nets in safetensors, known to a stream by their hash."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from puncta.errors import PunctaError, SettingsError, StreamError

FOLDER = Path(__file__).parent.parent / "models"
DIGEST_BYTES = 8
MAX_MODEL_BYTES = 16 << 20


class Weights(NamedTuple):
    """One net: a matrix of outputs by inputs for each layer, and how it adapts while coding."""

    layers: tuple[np.ndarray, ...]
    schedule: np.ndarray


@dataclass(frozen=True)
class Model:
    """One file, with its `data` as stored."""

    data: bytes
    digest: bytes
    nets: Mapping[str, Weights]

    @classmethod
    def parse(cls, data: bytes) -> Self:
        try:
            tensors = safetensors.numpy.load(data)
        except (SafetensorError, KeyError, ValueError):
            raise SettingsError("not a puncta model") from None
        nets = {}
        for name in (key.removesuffix(".schedule") for key in tensors if key.endswith(".schedule")):
            layers: list[np.ndarray] = []
            while (layer := tensors.get(f"{name}.{len(layers)}")) is not None:
                layers.append(layer)
            nets[name] = Weights(tuple(layers), tensors[f"{name}.schedule"])
        if not nets:
            raise SettingsError("not a puncta model")
        return cls(data, hashlib.sha256(data).digest()[:DIGEST_BYTES], nets)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            if path.stat().st_size > MAX_MODEL_BYTES:
                raise SettingsError(f"a model may take at most {MAX_MODEL_BYTES >> 20} MB")
            return cls.parse(path.read_bytes())
        except OSError as error:
            raise SettingsError(f"{path}: {error.strerror}") from None
        except PunctaError as error:
            raise SettingsError(f"{path}: {error}") from None

    @classmethod
    def of(cls, nets: Mapping[str, Weights]) -> Self:
        tensors = {}
        for name, net in nets.items():
            tensors[f"{name}.schedule"] = net.schedule.astype(np.float32)
            for depth, layer in enumerate(net.layers):
                tensors[f"{name}.{depth}"] = np.ascontiguousarray(layer, np.float16)
        return cls.parse(safetensors.numpy.save(tensors))


@cache
def shipped_models() -> dict[str, Model]:
    return {path.stem: Model.load(path) for path in sorted(FOLDER.glob("*.safetensors"))}


def shipped(digest: bytes) -> Model:
    for model in shipped_models().values():
        if model.digest == digest:
            return model
    raise StreamError(f"it needs model {digest.hex()}, which this version lacks: upgrade puncta")


class Models:
    """The models of one stream. A net comes from the first of them that has it."""

    def __init__(self, models: Iterable[Model]) -> None:
        self.models = tuple(models)
        self.collected: dict[str, list[Any]] = {}
        """Training lists a net's name here, and its coder then adds what the net saw."""

    @classmethod
    def for_effort(
        cls,
        effort: str,
        own: Model | None = None,
        *,
        lossy: bool = False,
        deep: bool = False,
        predicted: bool = False,
    ) -> Self:
        """Each flag adds nets: for `lossy` attributes, UniFHiD's, and for `predicted` frames."""
        exact = "default" if effort == "best" else effort
        names = [f"values-{effort}", exact, f"sweep-{exact}", f"survey-{effort}"]
        names += [f"raht-{effort}"] * lossy + ["unifhid"] * deep
        if predicted:
            names += [f"octree-inter-{exact}", f"sweep-inter-{exact}"]
            names += [f"raht-inter-{exact}"] * lossy
        chosen = [shipped_models()[name] for name in names if name in shipped_models()]
        if own and not any(name in model.nets for model in chosen for name in own.nets):
            raise SettingsError(
                f"these settings use none of the model's nets: {', '.join(own.nets)}"
            )
        return cls([own, *chosen] if own else chosen)

    def __getitem__(self, name: str) -> Weights:
        for model in self.models:
            if name in model.nets:
                return model.nets[name]
        raise StreamError(f"it names no model with the {name} net")
