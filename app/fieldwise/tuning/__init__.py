"""Fine-tuning Hugging Face models. Only this module can be imported without the extra."""

import importlib.util

from fieldwise.errors import Invalid


def require() -> None:
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "peft"))):
        raise Invalid('this needs transformers and peft; in the checkout, run: pip install ".[tuning]"')
