"""The page in the browser: panels side by side, and controls for colour, frame and point size."""

import html
from collections.abc import Sequence
from threading import Lock

import numpy as np
from matplotlib import colormaps, colors
from viser import PointCloudHandle

from puncta.errors import PunctaError
from puncta.view.camera import Camera, bulk_of, spacing_of
from puncta.view.colours import Panel, Scale, choices_for, class_colours, panels_of
from puncta.view.server import PrivateServer
from puncta.view.subjects import Subject

PARAGRAPH = 'style="margin: 0.4em 0.9em; font-size: 0.8em"'
GAP = 1.15
EDGE = 1e4  # in the cloud's sizes: the browser draws in float32


class Page:
    def __init__(
        self,
        server: PrivateServer,
        subjects: Sequence[Subject],
        camera: Camera,
        frame: int,
        choice: str,
    ) -> None:
        self._server, self._subjects, self._camera, self._lock = server, subjects, camera, Lock()
        first = subjects[0].sample(frame).positions
        low, high = bulk_of((first - camera.centre) @ camera.axes[:1].T / camera.size)
        self._pitch = max(GAP * float(high[0] - low[0]), 0.1)
        self._spacings = [spacing_of(subject.sample(frame).positions) for subject in subjects]
        self._clouds: list[PointCloudHandle] = []
        self._shown: tuple[int, str] | None = None

        gui, frames = server.gui, max(subject.frames for subject in subjects)
        choices = choices_for([subject.sample(frame) for subject in subjects])
        self._colour = gui.add_dropdown("Colour", choices, initial_value=choice)
        self._frame = gui.add_slider("Frame", 0, max(frames - 1, 1), 1, frame, visible=frames > 1)
        self._size = gui.add_slider("Point size", 0.2, 5, 0.1, 1.2)
        self._legend = gui.add_html("")
        for control in self._colour, self._frame, self._size:
            control.on_update(lambda _: self._update())

        server.scene.set_up_direction(np.eye(3)[camera.up])
        distance = max(0.8, 0.5 * self._pitch * len(subjects))
        server.initial_camera.position = camera.axes[2] * distance
        server.initial_camera.look_at = np.zeros(3)
        server.initial_camera.up = np.eye(3)[camera.up]
        self._update()

    def _update(self) -> None:
        """Whoever waited for the lock shows what is asked by then, so a drag skips frames."""
        with self._lock:
            if (asked := (self._frame.value, self._colour.value)) != self._shown:
                try:
                    self._show(panels_of(self._subjects, *asked, self._camera.up))
                    self._shown = asked
                except (PunctaError, OSError) as error:
                    self._legend.content, self._shown = _paragraph(str(error)), None
            for cloud, spacing in zip(self._clouds, self._spacings, strict=False):
                cloud.point_size = self._size.value * (
                    min(spacing / self._camera.size, 0.02) or 0.01
                )

    def _show(self, panels: Sequence[Panel]) -> None:
        camera, self._clouds = self._camera, []
        with self._server.atomic():
            for number, panel in enumerate(panels):
                places = ((panel.positions - camera.centre) / camera.size).clip(-EDGE, EDGE)
                cloud = self._server.scene.add_point_cloud(
                    f"/cloud {number}",
                    places.astype(np.float32),
                    panel.colours,
                    point_size=0.001,
                    precision="float32",
                    point_shading="flat",
                    position=camera.axes[0] * self._pitch * (number - (len(panels) - 1) / 2),
                )
                self._clouds.append(cloud)
        scale = next((panel.scale for panel in panels if panel.scale), None)
        lines = "".join(_paragraph(panel.label) for panel in panels)
        self._legend.content = lines + (_bar(scale) if scale else "")


def _paragraph(line: str) -> str:
    return f"<p {PARAGRAPH}>{html.escape(line)}</p>"


def _bar(scale: Scale) -> str:
    if scale.classes:
        pairs = zip(scale.classes, map(colors.to_hex, class_colours(scale) / 255), strict=True)
        keys = " ".join(
            f'<span style="color: {own}">■</span>&nbsp;{each:.0f}' for each, own in pairs
        )
        return _paragraph(scale.name) + f"<p {PARAGRAPH}>{keys}</p>"
    stops = ", ".join(map(colors.to_hex, colormaps[scale.palette](np.linspace(0, 1, 9))))
    style = f"height: 0.7em; margin: 0 0.7em 0.7em; background: linear-gradient(90deg, {stops})"
    return (
        _paragraph(f"{scale.name}: {scale.low:.4g} to {scale.high:.4g}")
        + f'<div style="{style}"></div>'
    )
