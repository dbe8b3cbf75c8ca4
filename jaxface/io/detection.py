"""Find the subject's face in a photograph, with OpenCV's YuNet network (Wu, Peng and Yu 2023)."""

import os

import numpy as np
from jaxtyping import Float
from PIL import Image

from jaxface.data.framing import FACE_TEMPLATE, SMOOTH, Points, aligned, similarity
from jaxface.io.download import YUNET, fetch
from jaxface.io.images import Picture
from jaxface.io.limits import reading
from jaxface.runtime.checks import InputError, require

Found = Float[np.ndarray, "faces 7 2"]  # a box's corner, its width and height, and the five points
LEAST_CONFIDENCE = 0.6
# YuNet knows faces of about 10 to 300 pixels, so a picture is searched at these longest sides in
# turn: for an ordinary face, for a distant one, and for one that fills the frame.
SEARCH_SIDES = (640, 2048, 160)
# Its points are best on an upright face of LFW's size, and it underrates a tilt. A face that is
# further from that than this, in radians or in log scale, is straightened and looked at again.
MOST_TILT, MOST_ZOOM, LOOKS = 0.1, 0.5, 2
WINDOW = (192, 192)
WINDOW_TEMPLATE = FACE_TEMPLATE - FACE_TEMPLATE.mean(0) + np.array(WINDOW) / 2
LEAST_WIDTH = 24  # a narrower face has under ten pixels between the eyes, too few to recognise
RIVAL_WIDTH = 0.7  # another face this wide, beside the subject's, is worth a warning


class Detector:
    """Finds faces one picture at a time, and lists the files that had several."""

    def __init__(self, file: bool | str | os.PathLike[str] = True):
        try:
            import cv2
        except ImportError:
            raise InputError("Finding faces needs OpenCV: pip install 'jaxface[detect]'.") from None
        path = os.path.expanduser(fetch(YUNET) if isinstance(file, bool) else file)
        require(os.path.isfile(path), f"There is no detector at {path}. Pass YuNet's .onnx file.")
        # OpenCV would print a warning about its own backends.
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)
        try:
            with reading(path, "the YuNet face detector"):
                self.network = cv2.FaceDetectorYN.create(path, "", (64, 64), LEAST_CONFIDENCE)
                self._faces(Image.new("RGB", (64, 64)), 1.0)
        finally:
            cv2.utils.logging.setLogLevel(level)
        self.crowded: list[str] = []

    def __call__(self, picture: Picture, name: str) -> Points | None:
        """The subject's eyes, nose tip and mouth corners, or `None` if no face can be used."""
        if (image := picture.colour) is None:  # The range is not yet known, so stretch it to bytes.
            values = picture.pixels.astype(np.float32) - picture.pixels.min()
            image = Image.fromarray(values * (255 / (values.max() or 1)))
        image = image.convert("RGB")
        for scale in dict.fromkeys(min(1.0, side / max(image.size)) for side in SEARCH_SIDES):
            faces = self._faces(image, scale)
            if len(faces := faces[faces[:, 1, 0] >= LEAST_WIDTH]):
                break
        else:
            return None
        face = _subject(faces, np.array(image.size) / 2)
        if (faces[:, 1, 0] >= RIVAL_WIDTH * face[1, 0]).sum() > 1:
            self.crowded.append(name)
        points = face[2:]
        for _ in range(LOOKS):
            turn, shift = similarity(WINDOW_TEMPLATE, points)
            if abs(np.angle(turn)) < MOST_TILT and abs(np.log(abs(turn) * scale)) < MOST_ZOOM:
                break
            if len(faces := self._faces(aligned(image, WINDOW_TEMPLATE, points, WINDOW), 1.0)):
                moved = turn * (_subject(faces, np.array(WINDOW) / 2)[2:] @ [1, 1j]) + shift
                points, scale = np.column_stack([moved.real, moved.imag]), 1 / abs(turn)
        return points

    def _faces(self, image: Image.Image, scale: float) -> Found:
        width, height = (max(1, round(side * scale)) for side in image.size)
        small = image.resize((width, height), SMOOTH, reducing_gap=3)
        self.network.setInputSize((width, height))
        _, found = self.network.detect(np.ascontiguousarray(np.asarray(small)[..., ::-1]))  # BGR
        points = np.empty((0, 7, 2)) if found is None else found[:, :14].reshape(-1, 7, 2)
        return points * np.divide(image.size, small.size)


def _subject(faces: Found, middle: Float[np.ndarray, " 2"]) -> Float[np.ndarray, "7 2"]:
    """The face that is large and central: its width, less its distance from the middle, is most."""
    distances = np.linalg.norm(faces[:, 0] + faces[:, 1] / 2 - middle, axis=1)
    return faces[np.argmax(faces[:, 1, 0] - distances)]
