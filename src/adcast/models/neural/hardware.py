"""Devices, precision, and PyTorch's global state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch.utils.flop_counter import FlopCounterMode

from adcast.core.arrays import Array
from adcast.core.compute import threads
from adcast.core.errors import AdcastError
from adcast.models.neural.options import NetworkOptions

_GLOBAL_STATE = threading.RLock()
# Of a step's forward pass. Threads sleep between its hundreds of small loops, and waking them costs more than this.
_FEWEST_FLOPS_TO_SHARE = 400_000_000


def uses_bfloat16(options: NetworkOptions) -> bool:
    if options.precision != "auto":
        return options.precision == "bfloat16"
    if options.device != "cpu":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed PyTorch and set its thread count. Both belong to the process, so they are borrowed and put back."""
    gpus = [] if device == "cpu" else [torch.device(device).index or 0]
    if gpus and gpus[0] >= torch.cuda.device_count():
        raise AdcastError(
            f"there is no device {device}: PyTorch {torch.__version__} sees {torch.cuda.device_count()} GPUs"
        )
    with _GLOBAL_STATE, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            torch.cuda.default_generators[gpu].manual_seed(seed)
        before = torch.get_num_threads()
        torch.set_num_threads(threads.for_openmp())
        try:
            yield
        finally:
            torch.set_num_threads(before)


def suit_threads_to(forward: Callable[[], object]) -> None:
    """Within `seeded`: one thread for small steps. Their work is counted, not timed, so that a seed repeats a fit."""
    with FlopCounterMode(display=False) as counter:
        forward()
    torch.set_num_threads(threads.for_openmp() if counter.get_total_flops() >= _FEWEST_FLOPS_TO_SHARE else 1)


def random_states(device: torch.device) -> list[Array]:
    """That of the processor, and of the GPU if it is one, since dropout draws from the device that it runs on."""
    of_gpu = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return [state.numpy() for state in (torch.get_rng_state(), *of_gpu)]


def set_random_states(device: torch.device, states: list[Array]) -> None:
    torch.set_rng_state(torch.tensor(states[0]))
    if device.type == "cuda":
        torch.cuda.set_rng_state(torch.tensor(states[1]), device)
