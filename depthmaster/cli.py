"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from depthmaster.errors import DepthMasterError, check_choice

app = typer.Typer(
    help="Depth from one RGB picture, in a single pass of a diffusion U-Net.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

MODEL_HELP = "compact (bundled), released (the authors' weights), a folder or a hub id."
Output = Annotated[Path, Option("--output", "-o", help="The folder to write to.")]
Model = Annotated[str, Option(help=MODEL_HELP)]
Resolution = Annotated[
    int | None, Option(min=0, max=4096, help="The long side that the network sees; 0 keeps the size.")
]
Precision = Annotated[str, Option(help="auto, fp32, bf16 or fp16.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:1, ...")]
BatchSize = Annotated[int | None, Option(min=1, help="Pictures per pass. By default, chosen for the device.")]
Fast = Annotated[bool, Option("--fast", help="Swap the VAE for light stand-ins, checked on the first picture.")]
RobotData = Annotated[
    Path, Argument(help="A LeRobot data set, HDF5 file, ROS bag, video, or a folder of those or of frames.")
]
Cameras = Annotated[Path | None, Option(help="A YAML file of intrinsics, poses or sparse points for each view.")]
DepthScale = Annotated[float | None, Option(help="Stored depth units per metre.")]
ZRange = Annotated[
    tuple[float, float] | None, Option(metavar="NEAR FAR", help="Depth is a z-buffer between these metres.")
]
UpsideDown = Annotated[
    bool | None, Option("--upside-down/--upright", help="The order of stored rows, if the data does not say.")
]
NoSensor = Annotated[list[str] | None, Option(metavar="VIEW", help="Ignore this view's stored depth; or all.")]


def _fail_if_any(failures: list[DepthMasterError], total: int, things: str) -> None:
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    if failures:
        raise DepthMasterError(f"{len(failures)} of {total} {things} failed")


@app.command()
def predict(
    inputs: Annotated[list[Path], Argument(help="Pictures, videos, folders (recursive) or .txt lists.")],
    output: Output,
    model: Model = "compact",
    formats: Annotated[str, Option("--format", help="Any of npy, png16, color and ply.")] = "npy,png16,color",
    resolution: Resolution = None,
    precision: Precision = "auto",
    device: Device = "auto",
    batch_size: BatchSize = None,
    fast: Fast = False,
    intrinsics: Annotated[Path | None, Option(help="For ply: a file with the 3x3 matrix K, or fx fy cx cy.")] = None,
    measured: Annotated[Path | None, Option(help="For ply: measured depth, as a file or a folder of them.")] = None,
    depth_scale: DepthScale = None,
) -> None:
    """Predict depth for pictures and videos."""
    from depthmaster.geometry import read_intrinsics
    from depthmaster.predicting.jobs import plan
    from depthmaster.predicting.outputs import ENDINGS

    names = list(dict.fromkeys(name.strip().lower() for name in formats.split(",")))
    for name in names:
        check_choice("format", name, ENDINGS)
    if (intrinsics or measured) and "ply" not in names:
        raise DepthMasterError("--intrinsics and --measured are for --format ply; for maps in metres, use annotate")
    if depth_scale is not None and not measured:
        raise DepthMasterError("--depth-scale is the unit of --measured")
    jobs = plan(inputs, output)
    from depthmaster.estimator import DepthEstimator
    from depthmaster.predicting.run import Camera, predict_files

    camera = Camera(read_intrinsics(intrinsics), measured, depth_scale) if intrinsics else None
    estimator = DepthEstimator.from_pretrained(model, device, precision, fast)
    print(f"Model {estimator.name} on {estimator.device} in {estimator.precision}: {estimator.encoding.describe()}")
    failures = predict_files(estimator, jobs, names, resolution, batch_size, camera)
    print(f"Wrote maps for {len(jobs) - len(failures)} of {len(jobs)} files to {output}")
    _fail_if_any(failures, len(jobs), "files")


@app.command()
def evaluate(
    dataset: Annotated[str, Argument(help="nyuv2, kitti, scannet, eth3d, diode, hypersim, vkitti or pairs.")],
    root: Annotated[Path, Argument(help="Its folder or tar.")],
    output: Output,
    model: Annotated[str | None, Option(help=f"{MODEL_HELP}  [default: compact]")] = None,
    predictions: Annotated[
        Path | None, Option(help="Score the maps saved in this folder, in place of a model.")
    ] = None,
    encodes: Annotated[
        str | None, Option(help="What saved maps hold: metres, or relative depth, log, disparity or sqrt_disparity.")
    ] = None,
    split: Annotated[Path | None, Option(help="A list of frames, in the authors' format.")] = None,
    limit: Annotated[int | None, Option(min=1, help="Score only the first N frames.")] = None,
    depth_scale: DepthScale = None,
    fit: Annotated[
        str | None, Option(help="depth, disparity, sqrt_disparity, log, median or none. By default, the model's space.")
    ] = None,
    resolution: Resolution = None,
    precision: Precision = "auto",
    device: Device = "auto",
    batch_size: BatchSize = None,
    fast: Fast = False,
) -> None:
    """Score a model, or saved maps, against true depth."""
    from depthmaster.data.catalogue import open_dataset
    from depthmaster.evaluation import report, run
    from depthmaster.evaluation.predictors import ModelPredictor, Predictor, SavedPredictor
    from depthmaster.evaluation.scoring import Scorer
    from depthmaster.parallel import Team
    from depthmaster.presenting import print_tables

    if predictions and (model or resolution is not None):
        raise DepthMasterError("--predictions takes the place of --model and --resolution")
    if encodes and not predictions:
        raise DepthMasterError("--encodes describes the maps of --predictions; a model knows its own encoding")
    frames, team = open_dataset(dataset.lower(), root, split, depth_scale, limit=limit), Team(device)
    predictor: Predictor
    if predictions:
        predictor = SavedPredictor(predictions, frames, encodes)
    else:
        from depthmaster.estimator import DepthEstimator

        estimator = DepthEstimator.from_pretrained(model or "compact", team.device, precision, fast)
        predictor = ModelPredictor(estimator, resolution, batch_size)
    if summary := run.evaluate(Scorer(frames, predictor, fit), output, team, split):
        print_tables(report.facts(summary), report.metric_table(summary))
        print(f"\nWrote metrics.json, frames.csv and report.html to {output}")


@app.command()
def compare(
    first: Annotated[Path, Argument(help="Run A: an output folder of `evaluate`.")],
    second: Annotated[Path, Argument(help="Run B, on the same frames.")],
) -> None:
    """Compare two evaluations, with a paired interval."""
    from depthmaster.evaluation.compare import compare
    from depthmaster.presenting import print_tables

    print_tables(*compare(first, second))


@app.command()
def train(
    config: Annotated[str, Argument(help="A YAML file, or smoke, paper, stage1, stage2, finetune or compact.")],
    overrides: Annotated[list[str] | None, Argument(help="key=value, such as output=runs/first.")] = None,
) -> None:
    """Train a model. The same command resumes a run that was stopped."""
    from depthmaster.training.config import load_config
    from depthmaster.training.run import train

    print(f"The checkpoint is at {train(load_config(config, overrides or []))}")


@app.command()
def inspect(
    dataset: RobotData,
    cameras: Cameras = None,
    depth_scale: DepthScale = None,
    z_range: ZRange = None,
) -> None:
    """Show what a robot data set holds, and how each encoding would store its depth."""
    from depthmaster.presenting import print_tables
    from depthmaster.robot.episodes import ReadOptions
    from depthmaster.robot.inspection import inspect
    from depthmaster.robot.readers import open_reader

    reader = open_reader(dataset)
    facts, tables, failures = inspect(reader, ReadOptions(depth_scale, z_range, cameras=cameras))
    print_tables(facts, *tables)
    _fail_if_any(failures, len(reader.names), "episodes")


@app.command()
def annotate(
    dataset: RobotData,
    output: Output,
    model: Model = "compact",
    output_format: Annotated[
        str | None, Option("--format", help="lerobot, hdf5, png or video. By default the input's own, or png.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="pointworld, lerobot, log, disparity, linear, rynnworld, x-wam or cosmos-transfer.")
    ] = None,
    near: Annotated[float | None, Option(help="The near end of the encoding's range, in metres.")] = None,
    far: Annotated[float | None, Option(help="The far end.")] = None,
    bits: Annotated[int | None, Option(min=8, max=16, help="Bits in each code.")] = None,
    three_channels: Annotated[bool, Option("--three-channels", help="Write 8-bit codes as grey RGB.")] = False,
    cameras: Cameras = None,
    depth_scale: DepthScale = None,
    z_range: ZRange = None,
    upside_down: UpsideDown = None,
    no_sensor: NoSensor = None,
    resolution: Resolution = None,
    precision: Precision = "auto",
    device: Device = "auto",
    fast: Fast = False,
) -> None:
    """Add depth in metres to a robot data set. The same command resumes a run that was stopped."""
    from depthmaster.robot.readers import open_reader

    reader = open_reader(dataset)
    from depthmaster.estimator import DepthEstimator
    from depthmaster.parallel import Team
    from depthmaster.presenting import print_tables
    from depthmaster.robot.annotate import Annotator, WriteOptions
    from depthmaster.robot.episodes import ReadOptions
    from depthmaster.robot.report import facts, view_table

    team = Team(device)
    estimator = DepthEstimator.from_pretrained(model, team.device, precision, fast)
    reading = ReadOptions(depth_scale, z_range, upside_down, tuple(no_sensor or ()), cameras)
    writing = WriteOptions(output_format, encoding, near, far, bits, three_channels)
    report, failures = Annotator(reader, output, estimator, reading, writing, resolution).run(team)
    if report:
        print_tables(facts(report), view_table(report))
        print(f"\nThe report, with previews, is {output / 'depthmaster/report.html'}")
    _fail_if_any(failures, len(reader.names), "episodes")


@app.command()
def distil(
    inputs: Annotated[list[Path], Argument(help="Pictures like those you will predict for, as for `predict`.")],
    output: Output,
    model: Model = "released",
    pictures: Annotated[int, Option(min=2, max=2000, help="The most to use, evenly spaced.")] = 100,
    steps: Annotated[int, Option(min=1)] = 1000,
    resolution: Resolution = None,
) -> None:
    """Adapt the light decoder of --fast to your own model and pictures."""
    from depthmaster.data.dataset import evenly
    from depthmaster.images import is_picture_file
    from depthmaster.predicting.jobs import plan

    files = [job.source for job in plan(inputs, output) if is_picture_file(job.source)]
    from depthmaster.estimator import DepthEstimator
    from depthmaster.model.fast import DECODER_VARIABLE
    from depthmaster.training.distillation import distil_decoder

    chosen = evenly(files, pictures)
    before, after = distil_decoder(DepthEstimator.from_pretrained(model), chosen, output, steps, resolution)
    print(f"Mean difference from the VAE on held-out pictures: {before:.4f} before, {after:.4f} after")
    print(f"For --fast to use it, set {DECODER_VARIABLE}={output}")


@app.command()
def export(
    output: Annotated[Path, Option("--output", "-o", help="The .onnx file to write.")], model: Model = "compact"
) -> None:
    """Write a model as ONNX, checked against PyTorch at two sizes."""
    from depthmaster.model.export import export

    for (height, width), difference in export(model, output).items():
        print(f"At {height}x{width}, ONNX Runtime is within {difference:.1e} of PyTorch")
    print(f"Wrote {output}")


@app.command()
def render(
    kind: Annotated[str, Argument(help="rooms, streets, tabletops or still-lifes.")],
    output: Output,
    scenes: Annotated[int, Option(min=1, max=1_000_000, help="Each has three views.")] = 100,
    height: int = 288,
    width: int = 384,
    seed: Annotated[int, Option(min=0)] = 0,
) -> None:
    """Render synthetic scenes with exact depth, as a pairs folder."""
    from depthmaster.data.scenes.generate import render_scenes

    render_scenes(kind, output, scenes, height, width, seed)
    print(f"{output} holds {scenes} scenes")


def main() -> None:
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        app(prog_name="depthmaster")
    except SystemExit as stop:  # both Typer and Lightning turn Ctrl-C into a silent exit
        cause: BaseException | None = stop
        while cause and not isinstance(cause, KeyboardInterrupt):
            cause = cause.__context__
        if cause is None:
            raise
        print("interrupted; what was finished is kept", file=sys.stderr)
        sys.exit(130)
    except (DepthMasterError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):  # torch has no class for it on a CPU
            raise
        sys.exit("error: out of memory. Try a smaller batch or a lower resolution.")
