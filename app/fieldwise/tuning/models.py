"""Load a pretrained model onto the best device, or say why it cannot be."""

import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers

from fieldwise.errors import Invalid, quoted

DEVICE = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
# Where the hardware has it, bfloat16 is two or three times as fast.
HAS_BFLOAT16 = (
    torch.cuda.is_bf16_supported(including_emulation=False)
    if DEVICE.type == "cuda"
    else DEVICE.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
)

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def use_all_cores() -> None:
    """Let a command use every core. A worker keeps to one, and leaves the rest to the field."""
    torch.set_num_threads(psutil.cpu_count(logical=False) or 1)


def mixed_precision() -> AbstractContextManager[Any]:
    return torch.autocast(DEVICE.type, torch.bfloat16, enabled=bool(HAS_BFLOAT16))


def load(kind: Any, name: str, dtype: Any = torch.float32, copies: int = 1, **settings: Any) -> tuple[Any, Any]:
    """Load the model and its tokenizer. `copies` is how many times its weights the work will need."""
    try:
        config = transformers.AutoConfig.from_pretrained(name, **settings)
        with torch.device("meta"):
            _require_room(name, kind.from_config(config).num_parameters() * dtype.itemsize * copies)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, truncation_side="left", padding_side="right")
        with watching_memory():
            model = kind.from_pretrained(name, config=config, dtype=dtype, use_safetensors=True).to(DEVICE)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise Invalid(
            f"{quoted(name)} cannot be loaded as a folder or from Hugging Face; check its spelling. {cause}"
        ) from None
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model.config.pad_token_id = tokenizer.pad_token_id
    return model, tokenizer


def save(model: Any, tokenizer: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "README.md").unlink(missing_ok=True)  # The library leaves a blank model card.
    for weights in folder.glob("*.safetensors"):
        # They are written for their owner alone, and a server may be another user.
        shutil.copymode(folder / "tokenizer_config.json", weights)


def longest(model: Any, wanted: int) -> int:
    """Return the most tokens that a model can be given. Some models' positions start at 2."""
    return min(wanted, getattr(model.config, "max_position_embeddings", wanted + 2) - 2)


def _require_room(name: str, needed: int) -> None:
    """Refuse work that lacks the memory, since a system that runs out ends the process without a word."""
    free = torch.cuda.mem_get_info()[0] if DEVICE.type == "cuda" else psutil.virtual_memory().available
    if needed > free:
        sizes = f"at least {needed / 1e9:.1f} GB of memory, and the {DEVICE.type} has {free / 1e9:.1f} GB free"
        raise Invalid(f"{quoted(name)} needs {sizes}; choose a smaller model")


@contextmanager
def watching_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and "memory" not in str(error).lower():
            raise
        raise Invalid(f"the {DEVICE.type} has run out of memory; lower --at-once, or choose a smaller model") from None
