"""From what a user asks to see, to a picture or a page."""

from collections.abc import Sequence
from pathlib import Path

from puncta.cloud import AXES, spelled
from puncta.codec.output import check_target, new_file
from puncta.errors import SettingsError
from puncta.metrics.fields import reflectance_of
from puncta.view import picture
from puncta.view.camera import Camera
from puncta.view.colours import ERROR, NATURAL, choices_for, panels_of
from puncta.view.subjects import Subject

MOST_FILES = 8


class Showing:
    def __init__(
        self,
        paths: Sequence[Path],
        points: int,
        colour: str | None = None,
        frame: int = 0,
        up: str | None = None,
    ) -> None:
        if len(paths) > MOST_FILES:
            raise SettingsError(f"at most {MOST_FILES} fit side by side: name a folder for frames")
        if up and up.lower() not in AXES:
            raise SettingsError(f"up must be x, y or z, not {up!r}")
        self.subjects = [Subject(path, points) for path in paths]
        if not -(frames := max(each.frames for each in self.subjects)) <= frame < frames:
            raise SettingsError(f"{paths[0]}: there is no frame {frame}, only {frames:,}")
        self.frame, self._is_chosen = frame % frames, colour is not None
        samples = [subject.sample(self.frame) for subject in self.subjects]
        self.choice = spelled(colour or NATURAL, choices := choices_for(samples))
        if self.choice not in choices:
            raise SettingsError(f"{paths[0]}: colour by {', '.join(choices)}, not {colour!r}")
        up = up or "z" * (reflectance_of(samples[0].cloud) is not None)  # as LiDAR has it
        self.camera = Camera.facing(samples[0].positions, AXES.index(up.lower()) if up else None)

    def draw(self, target: Path, force: bool) -> None:
        """A pair in its natural colours gets a third panel, with the second one's error."""
        panels = panels_of(self.subjects, self.frame, self.choice, self.camera.up)
        if len(panels) == 2 and not self._is_chosen:
            errors = panels_of(self.subjects, self.frame, ERROR, self.camera.up)[1]
            panels.append(errors._replace(label="the second's distance: from the first"))
        with new_file(target, force=force, inputs=[each.path for each in self.subjects]) as file:
            picture.draw(panels, self.camera, file, target.suffix.lower())


def check_picture(target: Path, force: bool) -> None:
    if target.suffix.lower() not in picture.SUFFIXES:
        raise SettingsError(f"{target}: a picture must end in one of {', '.join(picture.SUFFIXES)}")
    check_target(target, force=force)
