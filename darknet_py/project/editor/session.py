"""Answers the page's calls. Each public method of ``Session`` is one, and takes and gives plain JSON."""

import json
import os
from base64 import b64decode, b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from darknet_py.dataset.classes import ClassList, class_name
from darknet_py.errors import DarknetError, FileError
from darknet_py.formats.limits import MOST_CHANNELS
from darknet_py.formats.names import is_placeholder
from darknet_py.formats.project import LABEL_STATE
from darknet_py.formats.record import digest_of
from darknet_py.formats.text import read_bytes
from darknet_py.inference.model_files import ModelFiles
from darknet_py.project.editor.background import Background
from darknet_py.project.editor.proposals import Proposer
from darknet_py.project.editor.rows import EditedBox
from darknet_py.project.editor.store import Saved, Store, version_of
from darknet_py.project.editor.survey import Survey
from darknet_py.project.editor.suspects import Suspects
from darknet_py.system.atomic import make_folder, write_text
from darknet_py.training.labels import how_to_learn

Json = dict[str, Any]

_PATIENCE = 0.3  # Seconds that a new page waits for the labels to be read.


class Session:
    """One run of ``label``. ``reviewers`` are the models that look for suspects."""

    def __init__(self, store: Store, proposer: Proposer | None, reviewers: Sequence[ModelFiles]) -> None:
        self.store, self.collection, self._proposer = store, store.collection, proposer
        self.background, self.survey = Background(), Survey(store, proposer)
        self._suspects = proposer and Suspects(store, reviewers, proposer.device, proposer.precision)
        self._indices = {name: index for index, name in enumerate(self.collection.names)}
        self._place_file = self.collection.folder / LABEL_STATE / "place.json"
        self.place: Json = {}
        with suppress(FileError, ValueError, TypeError):
            self.place = dict(json.loads(read_bytes(self._place_file)))
        self.background.start("survey", self.survey.run)

    def start(self) -> Json:
        self.survey.labels_read.wait(_PATIENCE)
        folder, model = self.collection.folder, self._proposer and self._proposer.files.weights.stem
        facts = {"title": folder.name, "id": digest_of(os.fsencode(folder)), "model": model}
        return facts | {"place": self.place, "status": self.status()}

    def status(self) -> Json:
        store, jobs = self.store, list(self.background.progress.values())
        return {
            "images": len(self.collection.names),
            "checked": store.checked,
            "classes": self.collection.classes.names,
            "counts": store.box_counts.tolist(),
            "work": [asdict(each) for each in jobs],
            "problem": self.background.problem,
            "searches": self._suspects.searches if self._suspects else 0,
        }

    def find(self, name: str) -> int | None:
        return self._indices.get(name)

    def labels(self, index: int) -> Json:
        saved, rows = self.store.read(index)
        return {
            "name": self.collection.names[index],
            "version": version_of(saved.content),
            "source": None if saved.content is None else b64encode(saved.content).decode(),
            "uncheckedFrom": saved.unchecked_from,
            "rows": rows.labels.boxes.tolist(),
            "problems": [f"Line {each.line}: {each.problem}" for each in rows.labels.problems],
        }

    def save(
        self,
        name: str,
        version: str,
        source: str | None,
        unchecked_from: int,
        boxes: list,
        copy: bool = False,
    ) -> Json:
        start = Saved(None if source is None else b64decode(source), int(unchecked_from))
        edited = [EditedBox(*each) for each in boxes]
        for class_id, box, row in edited:
            fits = row is not None if box is None else len(box) == 4 and all(-2 <= each <= 2 for each in box)
            if not (fits and type(class_id) is int and 0 <= class_id < MOST_CHANNELS):
                raise ValueError
        return {"version": self.store.save(self._indices[name], version, start, edited, copy)}

    def proposals(self, index: int) -> list[Json]:
        found = self._proposer.propose(self.collection.image(index)) if self._proposer else []
        return [asdict(each) for each in found]

    def add_class(self, name: str) -> Json:
        """Return the id of the class, which is added unless the list has it."""
        classes, project = self.collection.classes, self.collection.project
        name, note = class_name(name, self.collection.folder), ""
        if not classes.named:  # Every id that a label has needs its line in the new list.
            self.survey.labels_read.wait()
        with self.store.lock:
            if (class_id := ClassList([name]).ids_in(classes).get(0)) is None:
                if is_placeholder(name):
                    raise DarknetError(f"{name} stands for no class in a class list. Choose another name.")
                unnamed = ClassList.numbered(len(self.store.box_counts)).names[len(classes) :]
                self.collection.add_classes([*unnamed, name])
                class_id = len(classes) - 1
                note = how_to_learn(project, [name]) if project else ""
        return {"id": class_id, "classes": classes.names, "note": note}

    def unchecked(self) -> list[int]:
        return self.survey.queue()

    def suspects(self, again: bool = False) -> Json:
        """Return the suspects that remain. The first call starts the search for them."""
        if not (suspects := self._suspects):
            raise DarknetError("Suspects need a model. Train the project, or start label with --model.")

        def search() -> None:
            self.survey.labels_read.wait()
            self.background.problem = ""
            suspects.search()

        if again or not suspects.searches:
            self.background.start("suspects", search)
        return {"search": suspects.searches, "suspects": suspects.remaining()}

    def dismiss(self, search: int, rank: int, dismissed: bool) -> None:
        if self._suspects:
            self._suspects.dismiss(search, rank, dismissed)

    def remember(self, **place: object) -> None:
        self.place = self.place | place
        with suppress(FileError):  # A folder that cannot be written can still be looked at.
            make_folder(self._place_file.parent)
            write_text(self._place_file, json.dumps(self.place))
