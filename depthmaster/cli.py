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


def _fail_if_any(failures: list[DepthMasterError], total: int, things: str) -> None:
    for failure in failures:
        print(f"error: {failure}", file=sys.stderr)
    if failures:
        raise DepthMasterError(f"{len(failures)} of {total} {things} failed")


@app.command()
def predict(
    inputs: Annotated[list[Path], Argument(help="Pictures, folders (searched recursively) or .txt lists of pictures.")],
    output: Output,
    model: Model = "compact",
    formats: Annotated[str, Option("--format", help="Any of npy, png16 and color.")] = "npy,png16,color",
    resolution: Resolution = None,
    precision: Precision = "auto",
    device: Device = "auto",
    batch_size: BatchSize = None,
) -> None:
    """Predict depth for pictures."""
    from depthmaster.predicting import FORMATS, plan, predict_files

    names = [name.strip().lower() for name in formats.split(",")]
    for name in names:
        check_choice("format", name, FORMATS)
    jobs = plan(inputs, output)
    from depthmaster.estimator import DepthEstimator

    estimator = DepthEstimator.from_pretrained(model, device, precision)
    print(f"Model {model} on {estimator.device} in {estimator.precision}: {estimator.encoding.describe()}")
    failures = predict_files(estimator, jobs, names, resolution, batch_size)
    print(f"Wrote maps for {len(jobs) - len(failures)} of {len(jobs)} pictures to {output}")
    _fail_if_any(failures, len(jobs), "pictures")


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
    depth_scale: Annotated[float | None, Option(help="Stored depth units per metre.")] = None,
    fit: Annotated[
        str | None, Option(help="depth, disparity, sqrt_disparity, log, median or none. By default, the model's space.")
    ] = None,
    resolution: Resolution = None,
    precision: Precision = "auto",
    device: Device = "auto",
    batch_size: BatchSize = None,
) -> None:
    """Score a model, or saved maps, against true depth."""
    from depthmaster.data.catalogue import open_dataset
    from depthmaster.evaluation import report, run
    from depthmaster.evaluation.predictors import ModelPredictor, Predictor, SavedPredictor
    from depthmaster.evaluation.scoring import Scorer
    from depthmaster.parallel import Team
    from depthmaster.presenting import print_table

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

        estimator = DepthEstimator.from_pretrained(model or "compact", team.device, precision)
        predictor = ModelPredictor(estimator, resolution, batch_size)
    if summary := run.evaluate(Scorer(frames, predictor, fit), output, team, split):
        print_table(report.facts(summary), report.metric_table(summary))
        print(f"\nWrote metrics.json, frames.csv and report.html to {output}")


@app.command()
def compare(
    first: Annotated[Path, Argument(help="Run A: an output folder of `evaluate`.")],
    second: Annotated[Path, Argument(help="Run B, on the same frames.")],
) -> None:
    """Compare two evaluations, with a paired interval."""
    from depthmaster.evaluation.compare import compare
    from depthmaster.presenting import print_table

    print_table(*compare(first, second))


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
    except (DepthMasterError, OSError) as error:
        sys.exit(f"error: {error}")
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "memory" not in str(error):  # torch has no class for it on a CPU
            raise
        sys.exit("error: out of memory. Try a smaller batch or a lower resolution.")
