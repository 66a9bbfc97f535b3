"""In any sequence of steps, no scored image was trained on, and no person's label is lost or renamed."""

import random
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import pytest

from darknet_py import DarknetError, Project, compare, detect, evaluate, export
from darknet_py.evaluation import gap
from darknet_py.inference.predictor import Predictor
from tests.inference import toy
from tests.project.world import dataset, init, label_file, labels, photo, seed_of, side, train, write_toy


class World:
    """Does random steps, and keeps its own account of what must hold."""

    def __init__(self, seed, scored):
        self.random, self.scored, self.checks = random.Random(seed), scored, 0
        self.folders, self.exports = {}, []
        self.starts, self.seen = {}, {}  # The seeds that trained each project's start, and each model.
        self.mends = {}  # For each project and image: the boxes that were added, and those that were deleted.

    def some(self, things, most=1):
        return self.random.sample(sorted(things), self.random.randint(1, min(most, len(things))))

    def trained(self):
        return [name for name in self.starts if name in self.seen]

    def add_folder(self):
        name, first, names = (
            f"d{len(self.folders)}",
            self.random.randrange(30),
            self.random.sample(toy.NAMES, 3),
        )
        seeds = self.folders[name] = range(first, first + 14)
        layouts = [
            {"": seeds},
            {"train": seeds[:10], "valid": seeds[10:]},
            {"train": seeds[3:], "test": seeds[:3]},
        ]
        for split, part in self.random.choice(layouts).items():
            dataset(Path(name, split), part, names)
            dataset(Path(name, split), [100 + part[0]], labelled=False)

    def init(self):
        out, options = self.random.choice(["p", "q", "r"]), {"seed": self.random.randrange(3)}
        sources = self.some({*self.folders, *self.starts} - {out}, 3)
        parent = self.random.choice([None, *self.trained()])
        if parent:
            options[self.random.choice(["earlier", "earlier", "weights"])] = parent
        if "weights" in options:
            options["model"] = Path("copy.cfg")
            options["model"].write_text(Project(parent).cfg.read_text())
        before = {split: side(options.get("earlier", "none"), split) for split in ("train", "valid")}
        try:
            init(sources, out, **options)
        except DarknetError as error:
            assert "Add images to train on" in str(error)
            return
        assert not before["train"] & side(out, "valid") and not before["valid"] & side(out, "train")
        self.starts[out] = set(self.seen[parent]) if parent else set()
        if not (Project(out) / "backup/model_final.weights").exists():
            self.seen.pop(out, None)
        carried, images = defaultdict(lambda: (set(), set())), labels(out)
        for project in {out, options.get("earlier"), *sources} & self.mends.keys():
            for seed in self.mends[project].keys() & images.keys():
                for ours, theirs in zip(carried[seed], self.mends[project][seed], strict=True):
                    ours |= theirs
        self.mends[out] = carried

    def mend(self):
        (project,) = self.some(self.starts)
        (seed,) = self.some({seed for seed in labels(project) if seed < 100})
        path, (added, deleted) = label_file(project, seed), self.mends[project][seed]
        names, rows = Path(project, "model.names").read_text().split(), path.read_text().splitlines()
        if self.random.random() < 0.3:
            deleted.add(photo(seed)[1])
            rows = [row for row in rows if "0.24" not in row.split()[3]]
        else:
            box = self.random.choice(names), self.random.randrange(500, 9500) / 10000, 0.5, 0.02, 0.02
            added.add(box)
            rows.append(" ".join(map(str, (names.index(box[0]), *box[1:]))))
        path.write_text("\n".join(rows))

    def save_labels(self):
        (source,) = self.some({*self.folders, *self.starts})
        (folder,) = self.some(
            {image.parent for image in Path(source).rglob("*.jpg") if "earlier" not in str(image)}
        )
        detect("toy/toy.cfg", folder, "toy/toy.weights", save_labels=True, append=True, device="cpu")

    def train(self):
        (project,) = self.some(self.starts)
        seen = self.starts[project] | side(project, "train")
        self.score(seen, lambda: train(project))
        self.seen[project] = seen

    def export(self):
        (project,) = self.some(self.trained())
        export(project, out=(name := f"{len(self.exports)}.onnx"))
        self.exports.append(name)
        self.seen[name] = self.seen[project]

    def evaluate(self):
        (model,), (data,) = self.some(self.seen), self.some({*self.folders, *self.starts})
        self.score(self.seen[model], lambda: evaluate(model, data))

    def compare(self):
        projects = [self.random.choice(self.trained()) for _ in range(2)]
        self.score(set.union(*map(self.seen.get, projects)), lambda: compare(projects))

    def score(self, seen, work):
        def sample_apart(*arguments):
            """The training images that are scored for comparison must all have been seen."""
            first = len(self.scored)
            fit = score_sample(*arguments)
            assert set(self.scored[first:]) <= seen
            del self.scored[first:]
            return fit

        self.scored.clear()
        score_sample = gap._score
        try:
            with patch.object(gap, "_score", sample_apart):
                result = work()
            assert not getattr(result, "gap", None) or result.images == len(self.scored)
        except DarknetError as error:
            assert any(words in str(error) for words in ("been trained on", "valid"))
        assert not seen & set(self.scored)
        self.checks += bool(self.scored)

    def step(self):
        steps = [self.add_folder, *[self.init] * 3]
        steps += [self.mend, self.mend, self.save_labels, self.train, self.train] * bool(self.starts)
        steps += [self.export, self.compare, self.evaluate, self.evaluate] * bool(self.trained())
        self.random.choice(steps)()
        for name, seeds in self.folders.items():
            found = labels(name)
            assert all(photo(seed)[1] in found[seed] for seed in seeds)
        for project in self.starts:
            for seed, boxes in labels(project).items():
                added, deleted = self.mends[project][seed]
                assert seed >= 100 or (({photo(seed)[1]} | added) - deleted <= boxes and not deleted & boxes)


@pytest.mark.parametrize("seed", range(6))
def test_no_seen_image_is_scored_and_no_label_is_lost(seed, tmp_path, monkeypatch):
    def try_all(predictor, images, *arguments, **options):
        images = list(images)
        scored.extend(map(seed_of, images))
        return original(predictor, images, *arguments, **options)

    scored, original = [], Predictor.try_all
    monkeypatch.setattr(Predictor, "try_all", try_all)
    monkeypatch.chdir(tmp_path)
    write_toy()
    world = World(seed, scored)
    world.add_folder()
    for _ in range(30):
        world.step()
    assert world.checks
