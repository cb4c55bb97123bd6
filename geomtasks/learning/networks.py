"""Making, saving and loading a network of each kind."""

from collections.abc import Mapping

import torch
from safetensors.torch import load, save

from geomtasks.learning.iterative import Iterative
from geomtasks.learning.paper import Classification, Regression
from geomtasks.learning.schedules import Kind
from geomtasks.learning.weights import SHIPPED_FILE, TRAINED_ON

type Network = Iterative | Regression | Classification


def new_network(kind: Kind, reach: float, seed: int = 0) -> Network:
    """An untrained network for offsets up to `reach` pixels. The caller's random state is left as it was."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        if kind == "iterative":
            return Iterative()
        return Regression(reach) if kind == "regression" else Classification(reach)


def place(network: Network, device: torch.device) -> Network:
    """Move a network to a device, in that device's fastest layout and precision."""
    network.mixed_precision = has_fast_bfloat16(device)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 is quicker than float32. It is slower when emulated, and on Intel's processors without AMX."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    cpu = torch.cpu.get_capabilities()
    return bool(cpu.get("amx_bf16") or (cpu.get("avx512_bf16") and "AMD" in cpu["cpu_name"]))


def load_network(kind: Kind, reach: float, weights: bytes) -> Network:
    """A network from the bytes of a safetensors file."""
    network = new_network(kind, reach)
    network.load_state_dict({name: value for name, value in load(weights).items() if name != TRAINED_ON})
    return network


def shipped_network() -> Network:
    return load_network("iterative", 0, SHIPPED_FILE.read_bytes())


def to_safetensors(tensors: Mapping[str, torch.Tensor]) -> bytes:
    return save({name: value.cpu().contiguous() for name, value in tensors.items()})
