"""Writes frames to a video file through ffmpeg."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np

from active_il.errors import InputError

_EVEN_SIDES = ("-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2", "-pix_fmt", "yuv420p")
_CODECS = {
    ".mp4": ("-vcodec", "libx264", *_EVEN_SIDES),
    ".webm": ("-vcodec", "libvpx", "-b:v", "2M", *_EVEN_SIDES),
    ".gif": ("-vcodec", "gif", "-pix_fmt", "rgb8"),
}


def check_video_name(name: str) -> Path:
    if Path(name).suffix.lower() not in _CODECS:
        raise InputError(f"the video's name must end in {', '.join(_CODECS)}, not {name!r}")
    return Path(name).expanduser()


@contextmanager
def recording(path: Path, fps: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that takes each RGB frame. If the file cannot be written, OSError.

    ffmpeg writes elsewhere first, since it does not report every failed write.
    """
    import imageio_ffmpeg

    path.parent.mkdir(parents=True, exist_ok=True)
    path.open("ab").close()  # refuse now, before a teacher is paid to play
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        draft = Path(scratch, f"video{path.suffix.lower()}")
        encoder: subprocess.Popen[bytes] | None = None

        def add(frame: np.ndarray) -> None:
            nonlocal encoder
            if encoder is None:
                size = f"{frame.shape[1]}x{frame.shape[0]}"
                command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-f", "rawvideo"]
                command += ["-pix_fmt", "rgb24", "-s", size, "-r", str(fps), "-i", "-"]
                command += [*_CODECS[draft.suffix], str(draft)]
                encoder = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            assert encoder.stdin is not None
            with suppress(BrokenPipeError):  # its exit code says so below
                encoder.stdin.write(np.asarray(frame[..., :3], np.uint8).tobytes())

        yield add
        if encoder is None:
            return
        encoder.communicate()
        if encoder.returncode:
            raise OSError(f"cannot write {path}: ffmpeg failed with code {encoder.returncode}")
        try:
            with draft.open("rb") as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
        except OSError as error:
            raise OSError(f"cannot write {path}: {error.strerror}") from error
