"""Text generation with a state, against ONNX Runtime's two ways of keeping keys and values."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from bench import models
from bench.engines import Array, Feeds, onnxruntime_session
from bench.measure import race
from bench.models.exports import empty_past
from bench.report import Table

STEPS = 8
Step = Callable[[Feeds], Array]
"""Feeds new tokens, and gives their logits."""
Decoder = tuple[Step, Callable[[int], None]]
"""A step, and a way to return to an earlier length."""


def presents_of(past: Any) -> dict[str, str]:
    return {name: name.replace("past_key_values", "present") for name in past if name.startswith("past")}


def with_state(model: Any) -> Decoder:
    state = model.state(presents_of(value.name for value in model.inputs))
    return lambda feeds: model.run(feeds, state=state)["logits"], state.truncate


def with_plain_run(session: Any) -> Decoder:
    past = empty_past(session)
    outputs = ["logits", *presents_of(past).values()]

    def step(feeds: Feeds) -> Any:
        logits, *present = session.run(outputs, feeds | past)
        past.update(zip(past, present, strict=True))
        return logits

    def truncate(length: int) -> None:
        past.update({name: cache[:, :, :length].copy() for name, cache in past.items()})

    return step, truncate


def with_shared_buffers(session: Any, room: int) -> Decoder:
    """Each past is also its present, so GroupQueryAttention writes in place. The mask alone tells the length."""
    from onnxruntime import OrtValue

    binding, past = session.io_binding(), empty_past(session)
    caches = {name: np.zeros((*cache.shape[:2], room, cache.shape[3]), cache.dtype) for name, cache in past.items()}
    for name, present in presents_of(past).items():
        shared = OrtValue.ortvalue_from_numpy(caches[name])
        binding.bind_ortvalue_input(name, shared)
        binding.bind_ortvalue_output(present, shared)

    def step(feeds: Feeds, caches: Feeds = caches) -> Any:  # The binding does not keep the arrays alive.
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("logits")
        session.run_with_iobinding(binding)
        return binding.get_outputs()[-1].numpy()

    return step, lambda length: None


def token_feeds(ids: Array, seen: int, has_positions: bool = False) -> Feeds:
    total = seen + ids.shape[1]
    positions = {"position_ids": np.arange(seen, total)[None]} if has_positions else {}
    return {"input_ids": ids, "attention_mask": np.ones((1, total), np.int64), **positions}


def greedy(step: Step, ids: Array, seen: int, count: int, has_positions: bool = False) -> Iterator[int]:
    """The likeliest `count` tokens after `ids`, which follow `seen` earlier ones."""
    for _ in range(count):
        token = int(step(token_feeds(ids, seen, has_positions))[0, -1].argmax())
        seen, ids = seen + ids.shape[1], np.array([[token]])
        yield token


def continue_from(decoder: Decoder, ids: Array, context: int) -> list[int]:
    step, truncate = decoder
    truncate(context)
    return list(greedy(step, ids, context, STEPS))


def decoding_table(thread_counts: list[int], rounds: int) -> tuple[Table, bool]:
    """Also tells whether both engines chose the same tokens."""
    import isomorph

    table = Table("Model", "Context", "Threads", "isomorph ms", "ONNX Runtime ms", "ONNX Runtime's cache", "Speed")
    path, prompt = models.model_path("smollm2"), models.cases("smollm2")["prompt-128"]["input_ids"]
    all_right = True
    for threads in thread_counts:
        model, session = isomorph.compile(path, threads=threads), onnxruntime_session(path, threads)
        for context, way, peer in [
            (100, "plain run", with_plain_run(session)),
            (1000, "shared buffers", with_shared_buffers(session, 1000 + STEPS)),
        ]:
            ids, decoders = np.resize(prompt, (1, context + 1)), [with_state(model), peer]
            for step, _ in decoders:
                step(token_feeds(ids[:, :-1], 0))
            calls = [partial(continue_from, decoder, ids[:, -1:], context) for decoder in decoders]
            agree = calls[0]() == calls[1]()
            ours, theirs = (seconds / STEPS * 1e3 for seconds in race(calls, rounds))
            speed = f"{theirs / ours:.2f}" + ("" if agree else " WRONG")
            table.add("smollm2", str(context), str(threads), f"{ours:.2f}", f"{theirs:.2f}", way, speed)
            all_right &= agree
    return table, all_right
