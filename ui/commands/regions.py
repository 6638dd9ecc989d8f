"""The commands that divide images into regions: segment, and learn regions."""

import os
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

import graindex
from graindex.ui.commands import options
from graindex.ui.commands.batches import answered
from graindex.ui.commands.destinations import LOSSLESS, check_outputs, make_folder, writable_as
from graindex.ui.commands.output import box_text, note, print_json, print_table, progress_bar
from graindex.ui.wording import counted

_MODEL_OVERLAY_PIXELS = 4096 * 4096  # At full size, an overlay can take more memory than the work.


class _Saved(NamedTuple):
    """The files that one image's segmentation went to, and its regions and parts."""

    labels: Path
    overlay: Path
    method: str
    regions: list[dict[str, Any]]
    parts: list[dict[str, Any]]


def learn_regions(
    examples: Annotated[Path, Argument(help="A folder of images, or one.")],
    labels: Annotated[
        Path, Argument(help="Their label maps or strokes, with the same file stems.")
    ],
    output: options.ModelOutput,
    method: Annotated[
        str,
        Option(metavar="NAME", help="pixels, or parts to learn the layout of one object as well."),
    ] = "pixels",
    names: Annotated[
        str | None, Option(metavar="3=top,...", help="Names of labels, for `index --region`.")
    ] = None,
    background: Annotated[
        bool, Option("--background", help="0 is a class, as in a mask, and not unlabelled.")
    ] = False,
    scale: Annotated[
        float | None,
        Option(metavar="PIXELS", help="The side of a cell of features. By default it is learnt."),
    ] = None,
    network: Annotated[bool, Option(help="Use a network's features, and not only filters.")] = True,
    as_json: options.Json = False,
) -> None:
    """Learn regions from label maps or strokes, for `segment --model`."""
    with progress_bar("reading labels") as progress:
        model = graindex.learn_regions(
            examples,
            labels,
            method=method,
            names=_parse_names(names) if names else None,
            background=background,
            scale=scale,
            network=network,
            progress=progress,
        )
    model.save(output)
    if network and model.features == "filters":
        note("the network's weights are unavailable, so the model uses filter banks alone")
    if as_json:
        kind = {"model": output, "method": model.method, "features": model.features}
        learnt = {"scale": model.scale.pixels, "smoothness": model.smoothness}
        links = [{"label": label, "parent": parent} for label, parent in model.links.items()]
        print_json({**kind, **learnt, "classes": model.classes, "links": links})
        return
    rows = [
        (one.label, one.colour or None, one.name or None, f"{one.iou:.1%}") for one in model.classes
    ]
    header = ("label", "colour", "name", "held-out IoU")
    if model.links:
        roles = {n: "root" if to is None else f"joined to {to}" for n, to in model.links.items()}
        print_table((*header, "part"), [(*row, roles.get(row[0], "ground")) for row in rows])
    else:
        print_table(header, rows)
    note(f"a model of {len(rows)} classes saved in {output}")


def _parse_names(text: str) -> dict[int, str]:
    try:
        return {
            int(label): name.strip() for label, name in (one.split("=") for one in text.split(","))
        }
    except ValueError:
        raise graindex.GraindexError(f"--names: write 2=hair,3=top, not {text!r}") from None


def segment(
    images: options.Images,
    output: Annotated[
        Path,
        Option(
            "--output",
            "-o",
            metavar="LABELS.png|DIR",
            help="Save the label map, with a grey value for each region; or many, in a folder.",
        ),
    ],
    model: Annotated[
        Path | None, Option(metavar="MODEL.npz", help="Find the classes that this has learnt.")
    ] = None,
    regions: Annotated[
        int | None, Option(metavar="K", help="How many regions. By default it is estimated.")
    ] = None,
    method: Annotated[
        str | None, Option(metavar="NAME", help="merge (the default), ncut, kmeans or meanshift.")
    ] = None,
    marks: Annotated[
        Path | None,
        Option(metavar="MARKS.png", help="Strokes of one value in each region, and 0 elsewhere."),
    ] = None,
    overlay: options.Overlay = None,
    masks: Annotated[
        bool, Option("--masks", help="Also save each region as LABELS-mask-N.png, for --mask.")
    ] = False,
    csv: options.Csv = None,
    as_json: options.Json = False,
) -> None:
    """Divide images into regions of one texture each.

    With --model, the regions are its classes. An overlay is always saved, by default as
    LABELS-overlay.jpg.
    """
    if model and (regions, method, marks) != (None, None, None):
        raise graindex.GraindexError("--model sets the regions; drop --regions, --method, --marks")
    names_folder = _is_folder(output) or not output.suffix
    is_batch = len(images) > 1 or _is_folder(images[0]) or (model and names_folder)
    if is_batch and (marks or overlay):
        raise graindex.GraindexError("--marks and --overlay take one image and one label map")
    if is_batch:
        outputs = _batch_outputs(images, output)
    else:
        outputs = {images[0]: output}
        writable_as(*LOSSLESS)(output)
        check_outputs(output, overlay or _beside(output, "overlay.jpg"), inputs=[*images, marks])
    learnt = model and graindex.load_model(model, kind="regions")

    def run(image: Path) -> _Saved:
        if (pages := graindex.probe(image).pages) > 1:
            raise graindex.ImageError(
                f"{image}: has {pages} pages, and a label map is of one; save each as a file"
            )
        if learnt:
            found = learnt.segment(image)
        else:
            found = graindex.segment(image, regions=regions, method=method, marks=marks)
        return _save(found, outputs[image], overlay, masks=masks, inputs=[image, marks])

    if not is_batch:
        saved = run(images[0])
        _save_csv(csv, {images[0]: saved})
        _print_one(saved, as_json=as_json)
        return
    with progress_bar() as progress:
        results = graindex.for_each_file(run, outputs, "segmenting", progress)
    with answered(images, results) as done:
        _save_csv(csv, done)
        _print_batch(done, output, as_json=as_json)


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112 (`Path.is_dir` raises on a name that is too long)


def _beside(labels: Path, ending: str) -> Path:
    return labels.with_name(f"{labels.stem}-{ending}")


def _batch_outputs(images: list[Path], folder: Path) -> dict[Path, Path]:
    """The path of each image's label map, in subfolders like its own.

    Images inside `folder` are earlier results, and are left out.
    """
    if not _is_folder(folder) and folder.suffix.lower() in LOSSLESS:
        raise graindex.GraindexError(f"{folder}: name a folder, to hold a label map for each image")
    outputs, target = dict[Path, Path](), folder.resolve()
    for given in images:
        top = given if _is_folder(given) else given.parent
        if top.resolve().is_relative_to(target) if top is given else top.resolve() == target:
            raise graindex.GraindexError(f"{folder}: holds the images; choose another folder")
        files = [given]
        if top is given:
            files = [f for f in graindex.image_files(top) if target not in f.resolve().parents]
        if not files:
            raise graindex.GraindexError(f"{given}: holds no images")
        outputs |= {file: folder / file.relative_to(top).with_suffix(".png") for file in files}
    owners = {labels: image for image, labels in outputs.items()}
    for image, labels in outputs.items():
        if owners[labels] != image:
            raise graindex.GraindexError(f"{image} and {owners[labels]} would both be {labels}")
    return outputs


def _save(
    found: "graindex.Segmentation",
    labels: Path,
    overlay: Path | None,
    *,
    masks: bool,
    inputs: list[Path | None],
) -> _Saved:
    make_folder(labels.parent)
    overlay = overlay or _beside(labels, "overlay.jpg")
    limit = _MODEL_OVERLAY_PIXELS if found.method == "model" else found.labels.size
    graindex.save_image(overlay, found.overlay(max_pixels=limit), inputs=inputs)
    graindex.save_image(labels, found.labels, inputs=inputs)
    for region in found.regions if masks else ():
        white = 255 * found.mask(region.label).view("uint8")
        graindex.save_image(_beside(labels, f"mask-{region.label}.png"), white, inputs=inputs)
    # A region holds its label map, which must not stay in memory for a whole batch.
    regions = [one._asdict() for one in found.regions]
    parts = [{**one._asdict(), "corners": one.corners.tolist()} for one in found.parts]
    return _Saved(labels, overlay, found.method, regions, parts)


def _save_csv(file: Path | None, done: dict[Path, _Saved]) -> None:
    if file:
        rows = [(str(i), r["label"], r["share"], *r["box"]) for i in done for r in done[i].regions]
        header = ("image", "label", "share", "x", "y", "width", "height")
        graindex.save_bytes(file, graindex.csv_bytes([header, *rows]))


def _print_one(saved: _Saved, *, as_json: bool) -> None:
    if as_json:
        print_json(saved)
        return
    rows = [(one["label"], f"{one['share']:.1%}", box_text(one["box"])) for one in saved.regions]
    print_table(("label", "share", "box"), rows)
    if saved.parts:
        measures = ("x", "y", "length", "width", "angle")
        parts = [(one["label"], *(round(one[name]) for name in measures)) for one in saved.parts]
        print_table(("part", *measures), parts)
    note(f"{counted(len(rows), 'region')} saved in {saved.labels}, and drawn in {saved.overlay}")


def _print_batch(done: dict[Path, _Saved], folder: Path, *, as_json: bool) -> None:
    """A row for each image, with the share of each label."""
    if as_json:
        print_json([{"image": image, **saved._asdict()} for image, saved in done.items()])
        return
    shares = {i: {one["label"]: one["share"] for one in done[i].regions} for i in done}
    labels = sorted({label for each in shares.values() for label in each})
    rows = [(*(f"{shares[i].get(label, 0):.1%}" for label in labels), i) for i in shares]
    if rows:
        print_table((*(f"label {label}" for label in labels), "image"), rows)
    note(f"{counted(len(rows), 'label map')} saved in {folder}")
