"""The verbs of ``darknet-py detector``: each runs the native code, and answers in Darknet's words."""

import math
import re
import time
from pathlib import Path
from types import SimpleNamespace as Flags

import click

from darknet_py.cli.anchors import anchor_pairs
from darknet_py.cli.console import echo, status
from darknet_py.cli.darknet.prompt import answer_paths, asked_paths
from darknet_py.cli.detect import stopped_by_signals
from darknet_py.cli.map import darknet_report
from darknet_py.cli.options import STANDARD_OUTPUT, check_output, json_target
from darknet_py.cli.ranks import on_ranks
from darknet_py.cli.train import typed
from darknet_py.dataset.anchors import dataset_anchors
from darknet_py.dataset.classes import ClassList
from darknet_py.dataset.findings import Findings
from darknet_py.dataset.readers.lists import read_class_names, read_split
from darknet_py.evaluation import submission
from darknet_py.evaluation.evaluate import score_files
from darknet_py.evaluation.scoring import Scoring
from darknet_py.evaluation.submission import running_recall
from darknet_py.formats import outputs
from darknet_py.formats.data import read_data
from darknet_py.inference.arguments import load_detector_cfg
from darknet_py.inference.feeds import Feed, Input
from darknet_py.inference.predictor import Predictor, load_model
from darknet_py.inference.records import demo_lines, json_frame, json_writer
from darknet_py.inference.results import FrameResult
from darknet_py.inference.sources import listed_images
from darknet_py.inference.tiled_predictor import make_predictor
from darknet_py.inference.video.playing import Player
from darknet_py.inference.video.writing import check_video_name
from darknet_py.project.labelling.writer import LabelWriter
from darknet_py.runtime.model import Model
from darknet_py.system.atomic import make_folder, write_text
from darknet_py.system.progress import tracked


def run_train(flags: Flags, data: Path, cfg: Path, weights: Path | None = None) -> None:
    from darknet_py.cli.darknet.log import DarknetLog
    from darknet_py.cli.stopping import run_or_stop
    from darknet_py.training.settings import Settings
    from darknet_py.training.trainer import Trainer

    shared = ("seed", "clear", "resume", "map", "map_epochs", "iou_thresh", "thresh", "precision", "skip_bad")
    given = typed({key: getattr(flags, key) for key in shared})
    with on_ranks(flags.device, flags.gpus) as comm:
        with comm.collective():
            where = {
                "device": flags.device,
                "gpus": flags.gpus,
                "as_darknet": True,
                "numbered_every": flags.save_weights or None,
            }
            settings = Settings.of(cfg=cfg, data=data, weights=weights, **where, **given)
        log = DarknetLog()
        trainer = Trainer(settings, [log])
        log.follow(trainer.job)
        try:
            run_or_stop(trainer, "detector", "train", data, cfg)
        finally:
            if comm.is_root:
                log.copy_chart()


def run_test(flags: Flags, data: Path, cfg: Path, weights: Path, image: Path | None = None) -> None:
    architecture = load_detector_cfg(cfg)
    data_file = read_data(data, as_darknet=True)
    names = read_class_names(data_file, architecture.head.classes, architecture.path)
    out = Path(flags.out) if flags.out else None
    check_output(out, outputs.DETECTIONS)
    model = load_model(architecture, weights, flags.device, flags.precision)
    predictor = _predictor(model, flags)
    mode = "overwrite" if flags.overwrite else "keep"
    labels = LabelWriter(names, None, mode, as_darknet=True) if flags.save_labels else None
    answer_paths(predictor, names, [str(image)] if image else asked_paths(), flags.ext_output, out, labels)


def run_demo(flags: Flags, data: Path, cfg: Path, weights: Path, video: Input | None = None) -> None:
    source = Feed.of_camera(flags.camera) if video is None else video
    architecture = load_detector_cfg(cfg)
    data_file = read_data(data, as_darknet=True)
    names = read_class_names(data_file, architecture.head.classes, architecture.path)
    check_output(flags.json_file_output, outputs.DETECTIONS)
    if flags.out_filename:
        check_video_name(flags.out_filename)
        check_output(flags.out_filename, outputs.VIDEO, [source if isinstance(source, Path) else None])
    model = load_model(architecture, weights, flags.device, flags.precision)
    play_demo(_predictor(model, flags), names, source, flags)


def run_map(flags: Flags, data: Path, cfg: Path, weights: Path) -> None:
    how = Scoring(iou_thresh=flags.iou_thresh, points=flags.points, thresh=flags.thresh, as_darknet=True)
    start = time.monotonic()
    result = score_files(cfg, data, weights, how, device=flags.device, precision=flags.precision)
    echo("\n".join(darknet_report(result)))
    echo(f"Total Detection Time: {time.monotonic() - start:.0f} Seconds", err=True)


def run_valid(flags: Flags, data: Path, cfg: Path, weights: Path) -> None:
    architecture = load_detector_cfg(cfg)
    data_file = read_data(data, as_darknet=True)
    names = read_class_names(data_file, architecture.head.classes, architecture.path)
    kind = (
        data_file.entries["eval"].value.partition("#")[0].strip().lower() if data_file.has("eval") else "voc"
    )
    if kind in ("kitti", "bdd", "imagenet"):
        raise data_file.error(
            "eval", "is not supported: that benchmark's files are out of scope. Use coco or voc."
        )
    findings = Findings()
    images = listed_images(data_file.path_of("valid"), [data.parent], findings, as_darknet=True)
    findings.report()
    model = load_model(architecture, weights, flags.device, flags.precision)
    results = tracked("Detecting", submission.predictor_for(model).find_all(images), len(images))
    folder = data_file.folder_of("results", "results")
    make_folder(folder)
    if kind == "coco":
        path = folder / f"{flags.out or 'coco_results'}.json"
        submission.write_coco(path, images, results, len(names))
    else:
        prefix = flags.out or "comp4_det_test_"
        submission.write_voc(folder, prefix, images, results, names)
        path = folder / f"{prefix}*.txt"
    echo(f"Results for {len(images)} images are in {path}", err=True)


def run_recall(flags: Flags, data: Path, cfg: Path, weights: Path) -> None:
    architecture = load_detector_cfg(cfg)
    findings, classes = Findings(), ClassList.numbered(architecture.head.classes)
    samples = read_split(read_data(data, as_darknet=True), "valid", classes, findings)
    findings.report()
    model = load_model(architecture, weights, flags.device, flags.precision)
    for index, (found, truths, proposals, iou_sum) in enumerate(running_recall(model, samples)):
        rates = f"IOU: {iou_sum / max(truths, 1):.2%}\tRecall:{found / max(truths, 1):.2%}"
        echo(f"{index:5} {found:5} {truths:5}\tRPs/Img: {proposals / (index + 1):.2f}\t{rates}", err=True)


def run_calc_anchors(flags: Flags, data: Path) -> None:
    if not flags.width or not flags.height:
        raise click.UsageError("calc_anchors needs the network's size, as in -width 416 -height 416.")
    found = dataset_anchors(
        read_data(data, as_darknet=True), flags.num_of_clusters, (flags.width, flags.height)
    )
    counters = f"counters_per_class = {', '.join(map(str, found.counters_per_class))}"
    pairs = anchor_pairs(found.anchors, flags.width)
    for name, kind, text in (
        ("counters_per_class", outputs.COUNTERS, counters),
        ("anchors", outputs.ANCHORS, pairs),
    ):
        outputs.make_way(Path(f"{name}.txt"), kind)
        write_text(Path(f"{name}.txt"), text)
    echo(f"\n num_of_clusters = {flags.num_of_clusters}, width = {flags.width}, height = {flags.height} ")
    echo(f"\n{counters}\n\n avg IoU = {100 * found.average_iou:.2f} % ")
    echo(f"\nSaving anchors to the file: anchors.txt \nanchors = {pairs}")


def _predictor(model: Model, flags: Flags) -> Predictor:
    if not re.fullmatch(r"[\s,]*(\d{1,9}(-\d{1,9})?([\s,]+|$))*", flags.skipclasses):
        raise click.UsageError("-skipclasses takes class ids and ranges, as in 0,3,5-7.")
    spans = [(int(a), int(b or a)) for a, b in re.findall(r"(\d+)(?:-(\d+))?", flags.skipclasses)]
    kept = (
        each for each in range(model.architecture.head.classes) if not any(a <= each <= b for a, b in spans)
    )
    return make_predictor(
        model,
        thresh=flags.thresh,
        nms=flags.nms,
        letterbox=flags.letter_box or None,
        classes=tuple(kept) if spans else None,
        as_darknet=True,
    )


def play_demo(predictor: Predictor, names: list[str], source: Input, flags: Flags) -> None:
    def report(found: FrameResult) -> None:
        status(found.status)
        if target:
            write(json_frame(found, with_source=False))
        if flags.json_file_output != STANDARD_OUTPUT:
            rates = f"FPS:{player.meter.recent:.1f} \t AVG_FPS:{player.meter.average:.1f}"
            echo("\n".join(["Objects:", "", *demo_lines(found.result, names, flags.ext_output), "", rates]))

    if flags.prefix:
        make_folder(Path(f"{flags.prefix}_").parent)
    target = json_target(flags.json_file_output)
    with stopped_by_signals() as stop, json_writer(target, True, live=isinstance(source, Feed)) as write:
        player = Player(
            predictor,
            names,
            stop,
            show=not (flags.dont_show or flags.prefix or flags.benchmark),
            boxes=not (flags.dontdraw_bbox or flags.benchmark),
            prefix=flags.prefix,
            step=flags.skip + 1,
            time_limit=flags.time_limit_sec or math.inf,
            repeat_first=flags.benchmark,
        )
        player.play(source, flags.out_filename, report)
