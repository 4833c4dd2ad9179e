"""Images that the user sends with a prompt. Each is a file, named by its content. Everything here blocks."""

import hashlib
import re
from pathlib import Path

from minionry.agents.protocol import Image
from minionry.errors import Fault, MinionryError
from minionry.home import Home
from minionry.workspaces.refusals import explained

MOST_BYTES = 5_000_000  # what the providers take
_SIGNATURES = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "gif": rb"GIF8", "webp": rb"RIFF....WEBP"}


def store(home: Home, content: bytes) -> str:
    """Its kind comes from its content: a provider refuses a wrong one, and then the whole conversation for good."""
    kind = next((kind for kind, start in _SIGNATURES.items() if re.match(start, content, re.DOTALL)), None)
    if kind is None:
        raise MinionryError("that is not a PNG, JPEG, GIF or WebP image", "convert it to one", Fault.INVALID)
    if len(content) > MOST_BYTES:
        raise MinionryError(f"an image is larger than {MOST_BYTES // 10**6} MB", "scale it down", Fault.TOO_LARGE)
    path = Path(home.root, "images", f"{hashlib.sha256(content).hexdigest()[:32]}.{kind}")
    with explained(path.parent):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        if not path.exists() or path.stat().st_size != len(content):
            path.write_bytes(content)
    return path.name


def load(home: Home, name: str) -> Image:
    if not re.fullmatch(r"[0-9a-f]{32}\.[a-z]+", name) or not (path := Path(home.root, "images", name)).exists():
        raise MinionryError(f'there is no image "{name[:80]}"', "send it again", Fault.NOT_FOUND)
    return Image(f"image/{path.suffix[1:]}", path.read_bytes())
