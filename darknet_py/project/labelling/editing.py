"""Changes a user's class list or label file, and leaves the rest of the file as it was."""

import json
import re
from pathlib import Path

import yaml

from darknet_py.formats.names import lines_to_add
from darknet_py.formats.text import encoding_of, read_bytes, read_lines

_COUNT = re.compile(r"(?<![^\r\n\ufeff])([ \t]*classes\s*=\s*)\d+", re.IGNORECASE)


class TextFile:
    """A file's exact text, with its encoding and its line ends. A file that does not exist is empty."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        self.data = (read_bytes(path) if path.is_file() else b"") if data is None else data
        # Python's utf-16 would write this machine's byte order.
        self._encoding = "utf-16-be" if self.data[:2] == b"\xfe\xff" else encoding_of(self.data) or "utf-8"
        self.text = self.data.decode(self._encoding, "replace")
        self.line_end = found[0] if (found := re.search(r"\r\n|\r|\n", self.text)) else "\n"

    def with_lines(self, lines: list[str], keep: bool = True) -> bytes:
        """Return the file's bytes with these lines at its end, or unless ``keep``, in place of its own."""
        start = self.text if keep else "\ufeff" * self.text.startswith("\ufeff")
        if start.strip("\ufeff") and not start.endswith(("\r", "\n")):
            start += self.line_end
        return self.encoded(start + "".join(line + self.line_end for line in lines))

    def encoded(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding)
        except UnicodeEncodeError:  # A new class's name is not in the file's code page.
            return text.encode()


def with_new_classes(path: Path, names: list[str]) -> bytes:
    """Return a class list, a .data file or a YAML file that has all of ``names``. It has their start."""
    file, suffix = TextFile(path), path.suffix.lower()
    if suffix == ".data":
        return file.encoded(_COUNT.sub(lambda found: f"{found[1]}{len(names)}", file.text))
    if suffix in (".yaml", ".yml"):
        return file.encoded(_in_yaml(file.text, names, file.line_end))
    new = lines_to_add(path, names) if file.data and read_lines(path) else names
    return file.with_lines(new) if new else file.data


def _in_yaml(text: str, names: list[str], line_end: str) -> str:
    """Edit the text where its nodes lie, so that comments and layout stay."""
    root = yaml.compose(text, yaml.SafeLoader)
    for key, node in reversed(root.value if root else ()):
        if key.value.lower() == "nc" and node.value:
            text = f"{text[: node.start_mark.index]}{len(names)}{text[node.end_mark.index :]}"
        elif key.value.lower() == "names" and node.value:
            by_id = isinstance(node, yaml.MappingNode)
            first, last = node.value[-1] if by_id else [node.value[-1]] * 2
            items = [
                f"{class_id}: " * by_id + json.dumps(names[class_id], ensure_ascii=False)
                for class_id in range(len(node.value), len(names))
            ]
            at, separator = last.end_mark.index, ", "
            if not node.flow_style:  # New items start as the last one does, after its line's comment.
                separator = (
                    line_end + text[first.start_mark.index - first.start_mark.column : first.start_mark.index]
                )
                at += len(re.split(r"[\r\n]", text[at:], maxsplit=1)[0])
            text = text[:at] + "".join(separator + item for item in items) + text[at:]
    return text
