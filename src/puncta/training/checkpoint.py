"""Keeps a training's state on disk after every round, so that running it again resumes."""

from collections.abc import Sequence
from pathlib import Path

import torch

from puncta.codec.output import new_file
from puncta.errors import SettingsError

Parts = Sequence[torch.nn.Module | torch.optim.Optimizer]


def best_device() -> torch.device:
    torch.backends.cuda.matmul.allow_tf32 = True
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Checkpoint:
    """Loads `parts` from `path` if it exists. `identity` tells this training from any other."""

    def __init__(self, path: Path, identity: list[str], parts: Parts, device: torch.device) -> None:
        self.path, self.identity, self.parts, self.done = path, identity, parts, 0
        if not path.exists():
            return
        try:
            saved = torch.load(path, device, weights_only=True)
            is_ours = saved["identity"] == identity
        except Exception:  # torch raises whatever its unpickler trips over
            is_ours = False
        if not is_ours:
            raise SettingsError(f"{path}: is not from this training; remove it to restart")
        self.done = saved["done"]
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)
            for group in getattr(part, "param_groups", ()):
                group["capturable"] = device.type == "cuda"

    def finish_round(self) -> None:
        self.done += 1
        states = [part.state_dict() for part in self.parts]
        with new_file(self.path, force=True) as file:
            torch.save({"identity": self.identity, "done": self.done, "states": states}, file)
