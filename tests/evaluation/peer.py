import pytest


def pycocotools_figures(labels, detections):
    """The twelve, from (image, class, box) and (image, class, box, score). Boxes are left, top and size."""
    coco, cocoeval = (pytest.importorskip(f"pycocotools.{name}") for name in ("coco", "cocoeval"))
    truth = coco.COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in {row[0] for row in labels + detections}],
        "categories": [{"id": kind} for kind in {row[1] for row in labels + detections}],
        "annotations": [
            {
                "id": id,
                "image_id": image,
                "category_id": kind,
                "bbox": box,
                "area": box[2] * box[3],
                "iscrowd": 0,
            }
            for id, (image, kind, box) in enumerate(labels, 1)
        ],
    }
    truth.createIndex()
    keys = "image_id", "category_id", "bbox", "score"
    scorer = cocoeval.COCOeval(
        truth, truth.loadRes([dict(zip(keys, row, strict=True)) for row in detections]), "bbox"
    )
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return [None if value == -1 else value for value in scorer.stats.tolist()]
