"""A Hugging Face causal model in this process, and the elicitation paper's meta-training of it. It needs the extra."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import peft
import torch
import transformers
from transformers.pytorch_utils import Conv1D

from fieldwise.errors import Invalid, quoted
from fieldwise.panels.language import examples_of
from fieldwise.predictions.prompts import Prompt
from fieldwise.predictions.providers import MOST_OPTIONS_WITH_LOGPROBS
from fieldwise.predictions.replies import Result
from fieldwise.questionnaire.question import Question
from fieldwise.stats.arrays import Array
from fieldwise.tuning import models, runs

# As in the paper.
LONGEST = 1024
LORA = {"r": 8, "lora_alpha": 24, "lora_dropout": 0.1}
OPTIMISER = {"adam_beta2": 0.95, "weight_decay": 0.1, "lr_scheduler_type": "cosine"}

# The best of so many checkpoints is kept, by its loss on so many examples.
CHECKS = 4
MOST_TO_CHECK_ON = 500
# For a model that has no chat template, or none that takes a system message. It is saved with the adapter.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}{% for each in messages %}{{ each.role }}: {{ each.content }}\n\n{% endfor %}"
    "{% if add_generation_prompt %}assistant:\n{% endif %}"
)


@dataclass(frozen=True)
class Schedule:
    steps: int = 10_000
    batch: int = 16
    learning_rate: float = 1e-4
    answers: int = 10  # This many answers are taken from one respondent at a time.
    seed: int = 0


def require_few_options(questions: Sequence[Question]) -> None:
    for question in (question for question in questions if len(question.scored) > MOST_OPTIONS_WITH_LOGPROBS):
        raise Invalid(f"questions.json: {question.id} has over ten options, too many for logprobs; leave it out")


class LocalModel:
    def __init__(self, name: str) -> None:
        """Load a model by its name on Hugging Face, or from a folder that holds a model or an adapter."""
        models.use_all_cores()
        adapter = (Path(name) / "adapter_config.json").exists()
        base = str(peft.PeftConfig.from_pretrained(name).base_model_name_or_path) if adapter else name
        base = str(Path(base).resolve()) if Path(base).is_dir() else base
        dtype = torch.bfloat16 if models.HAS_BFLOAT16 and models.DEVICE.type != "cpu" else torch.float32
        self.model, self.tokenizer = models.load(transformers.AutoModelForCausalLM, base, dtype)
        with torch.no_grad():
            # Transformers will put a new head on an encoder, which then sees the answer that it predicts.
            one, other = (self.model(torch.tensor([[2, token]], device=models.DEVICE)).logits[0, 0] for token in (3, 4))
        if not torch.allclose(one, other, atol=1e-4):
            raise Invalid(f"{quoted(name)} is not a causal model; choose one that writes text")
        self.model = peft.PeftModel.from_pretrained(self.model, name) if adapter else self.model
        self.cut = 0  # This counts the prompts that were too long, and lost their start.
        try:
            self._rendered("A task", "A question")
        except (ValueError, jinja2.TemplateError):
            self.tokenizer.chat_template = PLAIN_TEMPLATE

    def _rendered(self, system: str, user: str) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return str(self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))

    def _tokens(self, text: str) -> list[int]:
        return list(self.tokenizer(text, add_special_tokens=False)["input_ids"])

    def _reply(self, option: int) -> list[int]:
        return self._tokens(json.dumps({"answer": option}) + (self.tokenizer.eos_token or ""))

    def _after(self, prompt: Prompt, reply: list[int]) -> list[int]:
        tokens = self._tokens(self._rendered(prompt.system, prompt.user)) + reply
        most = models.longest(self.model, LONGEST)
        self.cut += len(tokens) > most
        return tokens[-most:]

    def ask(self, prompts: Sequence[Prompt], advance: Callable[[], None] = lambda: None) -> list[Result]:
        """Predict each prompt from the token at which the options' replies part, as a server's logprobs are read."""
        results = []
        require_few_options([prompt.question for prompt in prompts])
        self.model.eval()
        with torch.inference_mode(), models.mixed_precision(), models.watching_memory():
            for prompt in prompts:
                replies = [self._reply(option) for option in range(len(prompt.question.scored))]
                shared = next(place for place, tokens in enumerate(zip(*replies, strict=False)) if len(set(tokens)) > 1)
                tokens = torch.tensor([self._after(prompt, replies[0][:shared])], device=models.DEVICE)
                logits = self._logits(tokens, [reply[shared] for reply in replies])
                results.append(Result("done", "ok", distribution=logits.softmax(0).tolist()))
                advance()
        return results

    def _logits(self, tokens: Any, choices: list[int]) -> Any:
        """Return the next token's logits.

        The last layer is worked out again, since bfloat16 would round them to quarters.
        """

        def exactly(layer: Any, inputs: Any, rounded: Any) -> Any:
            logits = rounded[:, -1:].float()
            bias = 0 if layer.bias is None else layer.bias[choices]
            with torch.autocast(models.DEVICE.type, enabled=False):
                logits[0, 0, choices] = layer.weight[choices].float() @ inputs[0][0, -1].float() + bias
            return logits

        with self.model.get_output_embeddings().register_forward_hook(exactly):
            return self.model(input_ids=tokens).logits[0, -1, choices]

    def _examples(self, questions: Sequence[Question], answers: Array, count: int, schedule: Schedule) -> runs.Examples:
        """Make the training examples.

        Each is an answer, given those before it in a random order. The loss is on the reply alone.
        """

        def example(place: int) -> dict[str, Any]:
            rng = np.random.default_rng([schedule.seed, place])
            sequence = list(examples_of(questions, answers[rng.integers(len(answers))], rng, schedule.answers))
            prompt, option = sequence[rng.integers(len(sequence))]
            tokens = self._after(prompt, reply := self._reply(option))
            return {"input_ids": tokens, "labels": [-100] * (len(tokens) - len(reply)) + reply}

        return runs.Examples(count, example)

    def tune(
        self, questions: Sequence[Question], known: Array, check: Array, schedule: Schedule, folder: Path, at_once: int
    ) -> list[float]:
        """Train an adapter, and return the loss as it went.

        `known` and `check` have a row of answers for each respondent.
        """
        transformers.set_seed(schedule.seed)
        layers = {
            name: module for name, module in self.model.named_modules() if isinstance(module, torch.nn.Linear | Conv1D)
        }
        attention = [name for name in layers if "attn" in name or "attention" in name]
        is_transposed = any(isinstance(layer, Conv1D) for layer in layers.values())
        lora = peft.LoraConfig(
            task_type="CAUSAL_LM", target_modules=attention or "all-linear", fan_in_fan_out=is_transposed, **LORA
        )
        self.model = peft.get_peft_model(self.model, lora)
        count = schedule.steps * schedule.batch
        every = -(-schedule.steps // CHECKS)
        return runs.train(
            self.model,
            self._examples(questions, known, count, schedule),
            folder,
            schedule.batch,
            at_once,
            data_collator=transformers.DataCollatorForSeq2Seq(self.tokenizer),
            eval_dataset=self._examples(questions, check, min(count // 20 + 1, MOST_TO_CHECK_ON), schedule),
            learning_rate=schedule.learning_rate,
            seed=schedule.seed,
            load_best_model_at_end=True,
            save_total_limit=2,  # The best checkpoint and the last are kept.
            **dict.fromkeys(("eval_strategy", "save_strategy"), "steps"),
            **dict.fromkeys(("eval_steps", "save_steps"), every),
            **OPTIMISER,
        )

    def save(self, folder: Path, merged: bool) -> None:
        """Save the adapter. For servers that take none, `merged` also saves the whole model with the adapter in it."""
        models.save(self.model, self.tokenizer, folder)
        if merged:
            models.save(self.model.merge_and_unload(), self.tokenizer, folder / "merged")
