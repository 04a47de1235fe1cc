"""The training loop of all models: PyTorch Lightning, with examples that depend only on the seed and the step."""

import math
import pickle
import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import TensorBoardLogger
from pytorch_lightning.plugins.io import TorchCheckpointIO
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..core.errors import Error, InputError
from ..io.files import check_writable, write_atomically

FORMAT_VERSION = 1
CHECKPOINT_NAME = "checkpoint.ckpt"
# What reading a damaged or foreign checkpoint can raise.
CHECKPOINT_ERRORS = OSError, RuntimeError, pickle.UnpicklingError, EOFError, LookupError, TypeError, ValueError
Batch = dict[str, Tensor]

_WARM_UP_FRACTION = 0.03  # of the steps
_ADAM_BETAS = 0.9, 0.99
_MUON_WEIGHT_DECAY = 0.05
_MAX_GRADIENT_NORM = 1
_MAX_SAMPLE_COLUMNS = 8
_MIN_LOG_COUNT, _MAX_LOG_INTERVAL_STEPS = 100, 50


@dataclass(frozen=True)
class Run:
    """The options of a training run, named like the flags of `l2r train`."""

    output: Path  # the run's directory
    steps: int
    batch: int = 8  # examples per process and step
    seed: int = 0
    learning_rate: float | None = None  # None selects the task's default
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    processes: int = 1  # per machine
    machines: int = 1
    workers: int = 0  # data loader processes
    precision: Any = "32-true"  # one of Lightning's precision names
    save_every: int = 200  # steps between checkpoints and sample images


class Examples(Dataset[Batch]):
    """An infinite data set. It is sent to the data loader's workers, so it must be picklable."""

    seed = 0

    @abstractmethod
    def draw(self, rng: np.random.Generator) -> Batch:
        """Return one example, taking all randomness from `rng`."""

    def __getitem__(self, index: int) -> Batch:
        return self.draw(np.random.default_rng([self.seed, index]))


class Task(LightningModule):
    """A model and its loss. Only parameters that require a gradient are trained and checkpointed."""

    learning_rate: float
    run: Run
    identity: dict[str, Any]

    @abstractmethod
    def losses(self, batch: Batch) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Return the weighted loss terms, and rows of sample images, each [batch, 3, height, width] in -1..1."""

    def build_parameter_groups(self, learning_rate: float) -> list[dict[str, Any]]:
        """Return the optimiser's parameter groups; by default one."""
        return [{"params": [tensor for tensor in self.parameters() if tensor.requires_grad], "lr": learning_rate}]

    def create_optimiser(self, parameter_groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Return the optimiser; by default Adam."""
        return torch.optim.Adam(parameter_groups, betas=_ADAM_BETAS, foreach=True)

    def configure_optimizers(self) -> Any:
        """Return the optimiser with a linear warm-up and a cosine decay to zero."""
        step_count = self.run.steps

        def compute_rate_factor(step: int) -> float:
            return min((step + 1) / (_WARM_UP_FRACTION * step_count), math.cos(step / step_count * math.pi / 2) ** 2)

        optimiser = self.create_optimiser(self.build_parameter_groups(self.run.learning_rate or self.learning_rate))
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, compute_rate_factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def training_step(self, batch: Batch) -> Tensor:
        """Return the sum of the loss terms, and log them, with sample images at every checkpoint."""
        terms, image_rows = self.losses(batch)
        loss = torch.stack(list(terms.values())).sum()
        if not loss.isfinite():
            raise Error(f"The loss is not finite at step {self.global_step}; lower --learning-rate or use 32-true.")
        self.log("loss", loss, prog_bar=True)
        self.log_dict({f"loss/{name}": term for name, term in terms.items()})
        if (self.global_step + 1) % self.run.save_every == 0 and isinstance(self.logger, TensorBoardLogger):
            strips = [torch.cat(row[:_MAX_SAMPLE_COLUMNS].detach().float().unbind(), 2) for row in image_rows]
            grid = (torch.cat(strips, 1).clamp(-1, 1) + 1) / 2
            self.logger.experiment.add_image("samples", grid, self.global_step + 1)
        return loss

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Remove the frozen parameters from `checkpoint`, and add the run's identity."""
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad:
                del checkpoint["state_dict"][name]
        checkpoint["l2r"] = self.identity

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Reject a `checkpoint` of another identity, and restore the frozen parameters in it."""
        for name, value in self.identity.items():
            if checkpoint["l2r"].get(name) != value:
                raise InputError(f"The run in {self.run.output} differs in its {name}; choose another directory.")
        checkpoint["state_dict"] = self.state_dict() | checkpoint["state_dict"]


class MuonTask(Task):
    """A task whose parameters are all matrices. Muon trains them with far fewer examples than Adam."""

    def create_optimiser(self, parameter_groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Return Muon, with updates scaled to match those of AdamW."""
        return torch.optim.Muon(parameter_groups, weight_decay=_MUON_WEIGHT_DECAY, adjust_lr_fn="match_rms_adamw")


def fit(task: Task, examples: Examples, run: Run, identity: dict[str, Any]) -> bool:
    """Train `task`, resuming from a checkpoint in `run.output` if its `identity` (data and settings) is equal.

    Return True in the process of rank 0, which should save the result.
    """
    checkpoint_path = run.output / CHECKPOINT_NAME
    check_writable(checkpoint_path)
    run_identity = {
        "format": FORMAT_VERSION,
        "seed": run.seed,
        "total batch": run.batch * run.processes * run.machines,
        "learning rate": run.learning_rate,
    }
    task.run, task.identity, examples.seed = run, run_identity | identity, run.seed
    trainer = _create_trainer(run)
    loader = DataLoader(examples, batch_sampler=_StepBatchSampler(trainer, run.batch), num_workers=run.workers)
    with warnings.catch_warnings(), ExitStack() as cleanup:
        torch.set_flush_denormal(True)  # saturated activations give denormal gradients, which are slow on a CPU
        cleanup.callback(torch.set_flush_denormal, False)
        warnings.filterwarnings("ignore", module="pytorch_lightning")  # advice on loaders, paths and frozen modules
        trainer.fit(task, loader, ckpt_path=checkpoint_path if checkpoint_path.exists() else None)
        trainer.save_checkpoint(checkpoint_path)
    return trainer.is_global_zero


def _create_trainer(run: Run) -> Trainer:
    world_size, first_gpu = run.processes * run.machines, run.device.index or 0
    if run.device.type == "cuda" and first_gpu + run.processes > torch.cuda.device_count():
        raise InputError(f"There are too few GPUs for {run.processes} processes; lower --processes.")
    if run.device.type == "mps" and world_size > 1:
        raise InputError(
            f"The device 'mps' trains in one process, not {world_size}; leave out --processes and --machines."
        )
    return Trainer(
        accelerator=run.device.type,
        devices=list(range(first_gpu, first_gpu + run.processes)) if run.device.type == "cuda" else run.processes,
        num_nodes=run.machines,
        strategy="ddp" if world_size > 1 else "auto",
        precision=run.precision,
        max_steps=run.steps,
        gradient_clip_val=_MAX_GRADIENT_NORM,
        logger=TensorBoardLogger(run.output, name="", version="tensorboard", default_hp_metric=False),
        log_every_n_steps=max(min(run.steps // _MIN_LOG_COUNT, _MAX_LOG_INTERVAL_STEPS), 1),
        callbacks=ModelCheckpoint(
            run.output, Path(CHECKPOINT_NAME).stem, every_n_train_steps=run.save_every, enable_version_counter=False
        ),
        plugins=_SafeCheckpointIO(),
        use_distributed_sampler=False,
        enable_model_summary=False,
        enable_progress_bar=sys.stdout.isatty(),
    )


@dataclass
class _StepBatchSampler:
    """Yields the example indices of this rank, from the step that the trainer has reached."""

    trainer: Trainer
    batch_size: int

    def __iter__(self) -> Iterator[list[int]]:
        for step in count(self.trainer.global_step):
            start = (step * self.trainer.world_size + self.trainer.global_rank) * self.batch_size
            yield list(range(start, start + self.batch_size))


class _SafeCheckpointIO(TorchCheckpointIO):
    """Writes checkpoints atomically, and reads them without executing code."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint, file)

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            checkpoint: dict[str, Any] = torch.load(path, "cpu", weights_only=True)
            checkpoint["l2r"]["format"]  # raises for a checkpoint of another program
        except CHECKPOINT_ERRORS as error:
            raise InputError(f"{path} is damaged or is not L2R's; delete it to start again.") from error
        return checkpoint
