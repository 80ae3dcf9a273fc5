"""A training run that shows its progress, stops at Ctrl-C or SIGTERM, and goes on from where it stopped."""

import hashlib
import json
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from tqdm import tqdm
from transformers.trainer_utils import get_last_checkpoint

from fieldwise.errors import FieldwiseError, Invalid
from fieldwise.tuning import models

SAVE_SECONDS = 600
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(FieldwiseError):
    pass


@dataclass
class Examples:
    """Each is made when it is needed, and is the same in a run that has been resumed."""

    count: int
    make: Callable[[int], dict[str, Any]]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, place: int) -> dict[str, Any]:
        return self.make(place)


class _Saving(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.is_stopping = False
        self._saved = time.monotonic()

    def stop(self, *_: object) -> None:
        if self.is_stopping:  # A second signal comes from someone who will not wait for the step to end.
            raise KeyboardInterrupt
        self.is_stopping = True

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.is_stopping or time.monotonic() - self._saved > SAVE_SECONDS or state.global_step == state.max_steps:
            control.should_save = True
            self._saved = time.monotonic()
        control.should_training_stop |= self.is_stopping


class _Progress(transformers.ProgressCallback):  # type: ignore[misc]
    """One bar, with the loss beside it."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self.current_step = state.global_step
        verb = "Going on" if state.global_step else "Training"
        self.training_bar = tqdm(desc=verb, total=state.max_steps, initial=state.global_step, unit="step")

    def on_prediction_step(self, *_: Any, **__: Any) -> None:
        return None

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "loss" in logs:
            self.training_bar.set_postfix(loss=logs["loss"], refresh=False)


def claim(folder: Path, options: dict[str, object], data: bytes) -> None:
    """Claim a folder for the run that these options and data decide. One that holds another run is left as it is."""
    mark = folder / "run.json"
    settings = options | {"data": hashlib.sha256(data).hexdigest()[:12]}
    if mark.exists() and get_last_checkpoint(str(folder)):
        stored = json.loads(mark.read_text())
        if changed := ", ".join(f"{name} {value}" for name, value in stored.items() if settings.get(name) != value):
            raise Invalid(f"{folder} holds a run with other data or options ({changed}); repeat those, or delete it")
    folder.mkdir(parents=True, exist_ok=True)
    mark.write_text(json.dumps(settings))


def train(model: Any, examples: Examples, folder: Path, batch: int, at_once: int, **settings: Any) -> list[float]:
    """Train on the examples once, in order, and return the loss as it went. `settings` are the Trainer's own."""
    at_once = max(size for size in range(1, at_once + 1) if batch % size == 0)
    trainer_settings = {
        name: settings.pop(name, None) for name in ("data_collator", "compute_loss_func", "eval_dataset")
    }
    steps = max(len(examples) // batch, 1)
    saving = _Saving()
    arguments = transformers.TrainingArguments(
        str(folder),
        max_steps=steps,
        per_device_train_batch_size=at_once,
        per_device_eval_batch_size=at_once,
        gradient_accumulation_steps=batch // at_once,
        train_sampling_strategy="sequential",
        use_cpu=models.DEVICE.type == "cpu",
        bf16=models.HAS_BFLOAT16,
        logging_steps=max(steps // 20, 1),
        disable_tqdm=False,
        report_to="none",
        remove_unused_columns=False,
        dataloader_pin_memory=False,
        prediction_loss_only=True,
        **{"save_strategy": "no", "save_total_limit": 1, "warmup_steps": 0.1} | settings,
    )
    arguments._n_gpu = min(arguments.n_gpu, 1)  # More would each take a batch of their own.
    trainer = transformers.Trainer(model, arguments, train_dataset=examples, callbacks=[saving], **trainer_settings)
    trainer.remove_callback(transformers.ProgressCallback)
    trainer.add_callback(_Progress())
    before = [signal.signal(stop_signal, saving.stop) for stop_signal in STOP_SIGNALS]
    try:
        with models.watching_memory():
            trainer.train(resume_from_checkpoint=get_last_checkpoint(str(folder)))
    finally:
        for stop_signal, handler in zip(STOP_SIGNALS, before, strict=True):
            signal.signal(stop_signal, handler)
    if saving.is_stopping:
        raise Stopped(f"stopped at step {trainer.state.global_step:,} of {steps:,}; run the same command to go on")
    return [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
