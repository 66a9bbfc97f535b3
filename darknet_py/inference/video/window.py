"""A window for drawn frames, where there can be one. Use it from the main thread: macOS allows no other."""

import os
import re
import subprocess
import sys
from contextlib import suppress

import cv2
import numpy as np

_TITLE = "darknet-py"
_QUIT_KEYS = (27, ord("q"))
_LARGEST = 1280, 720
_TRIAL = "import cv2; cv2.namedWindow('darknet-py'); cv2.destroyAllWindows()"


def can_show() -> bool:
    if re.search(r"^\s*GUI:\s*NONE", cv2.getBuildInformation(), re.MULTILINE):
        return False
    if sys.platform == "win32":
        return True
    if sys.platform == "darwin":
        return "SSH_CONNECTION" not in os.environ
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        return False
    # The variable may be stale, as in a container, and Qt then aborts the whole process.
    with suppress(OSError, subprocess.TimeoutExpired):
        return not subprocess.run([sys.executable, "-c", _TRIAL], capture_output=True, timeout=20).returncode
    return False


class Window:
    """A window that shows frames."""

    def __init__(self) -> None:
        self.dismissed = False  # By Esc, Q or its button.
        self._opened = self._was_visible = False

    def show(self, bgr: np.ndarray, caption: str) -> None:
        self.poll()
        if self.dismissed:  # imshow would open it again.
            return
        if not self._opened:
            height, width = bgr.shape[:2]
            scale = min(_LARGEST[0] / width, _LARGEST[1] / height, 1)
            cv2.namedWindow(_TITLE, cv2.WINDOW_NORMAL)
            cv2.resizeWindow(_TITLE, round(scale * width), round(scale * height))
            self._opened = True
        cv2.imshow(_TITLE, bgr)
        cv2.setWindowTitle(_TITLE, caption)
        self.poll()

    def poll(self) -> None:
        """Handle the window's events, so that it responds while no frame comes."""
        if self._opened and not self.dismissed:
            key, visible = cv2.waitKey(1) & 0xFF, False
            with suppress(cv2.error):  # Some toolkits forget a closed window, and some never call it visible.
                visible = cv2.getWindowProperty(_TITLE, cv2.WND_PROP_VISIBLE) >= 1
            self.dismissed = key in _QUIT_KEYS or (self._was_visible and not visible)
            self._was_visible = visible

    def close(self) -> None:
        if self._opened:
            cv2.destroyAllWindows()
            self._opened = self._was_visible = False
