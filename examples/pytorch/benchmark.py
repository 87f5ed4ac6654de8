"""Swaps ignis into transformers' Llama-3.2-1B, with random weights, and times it.

The step is captured with torch.cuda.graph, for batch 1 and up to 256 tokens of context.
"""

import statistics
import time
from collections.abc import Callable

import ignis_torch
import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

PROMPT, STEPS, RUNS = 8, 248, 3
CONFIG = LlamaConfig(
    vocab_size=128256,
    hidden_size=2048,
    intermediate_size=8192,
    num_hidden_layers=16,
    num_attention_heads=32,
    num_key_value_heads=8,
    tie_word_embeddings=True,
)


def new_model() -> LlamaForCausalLM:
    torch.manual_seed(0)
    with torch.device("cuda"):
        return LlamaForCausalLM(CONFIG).to(torch.bfloat16).eval()


def logits_in_int4() -> torch.Tensor:
    """PyTorch's logits of the prompt, on the weights that int4 rounds to."""
    model = new_model()
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            identity = torch.eye(layer.in_features, device="cuda", dtype=torch.bfloat16)
            packed = ignis_torch.Weights(layer.weight.detach(), "int4")
            layer.weight = torch.nn.Parameter(ignis_torch.linear(identity, packed).T)
    return model(input_ids=torch.arange(PROMPT, device="cuda")[None]).logits.float()


def decode(model: LlamaForCausalLM) -> tuple[float, torch.Tensor]:
    """Tokens a second, and the logits of the prompt."""
    cache = StaticCache(config=CONFIG, max_cache_len=PROMPT + STEPS)
    token = torch.zeros((1, 1), dtype=torch.long, device="cuda")
    position = torch.zeros_like(token)

    def prefill() -> torch.Tensor:
        cache.reset()
        position.fill_(PROMPT)
        prompt = torch.arange(PROMPT, device="cuda")[None]
        return model(input_ids=prompt, past_key_values=cache).logits.float()

    def step() -> None:
        output = model(input_ids=token, position_ids=position, past_key_values=cache)
        token.copy_(output.logits.argmax(-1))
        position.add_(1)

    logits, graph, rates = prefill(), torch.cuda.CUDAGraph(), []
    step()
    with torch.cuda.graph(graph):
        step()
    for _ in range(RUNS):
        prefill()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(STEPS):
            graph.replay()
            token.item()
        rates.append(STEPS / (time.perf_counter() - start))
    return statistics.median(rates), logits


def host_times(calls: dict[str, Callable[[], torch.Tensor]]) -> dict[str, float]:
    """Microseconds a call: the median of 21 batches, the calls taking turns."""
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(21):
        for name, call in calls.items():
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):
                call()
            times[name].append((time.perf_counter() - start) / 200 * 1e6)
    return {name: statistics.median(each) for name, each in times.items()}


@torch.no_grad()
def main() -> None:
    print(torch.cuda.get_device_name())
    before, logits = decode(new_model())
    print(f"PyTorch: {before:.0f} tokens a second")
    for quantize, expected in [(None, logits), ("int4", logits_in_int4())]:
        model = new_model()
        ignis_torch.swap(model, quantize)
        rate, logits = decode(model)
        error = (logits - expected).norm() / expected.norm()
        print(f"{quantize or 'bf16'}: {rate:.0f} tokens a second", end=", ")
        print(f"{rate / before:.2f}×; logits {error:.1e} from PyTorch's")
        if not error < 0.05:
            raise SystemExit("the logits are wrong")

    x, weight = (torch.ones(n, 2048, device="cuda").bfloat16() for n in (1, 2048))
    transposed, packed = weight.T, ignis_torch.Weights(weight, "int4")
    with torch.cuda.stream(torch.cuda.Stream()):
        times = host_times(
            {
                "torch.mm": lambda: torch.mm(x, transposed),
                "bf16": lambda: ignis_torch.linear(x, weight, frozen=True),
                "int4": lambda: ignis_torch.linear(x, packed),
            }
        )
    for name, micros in times.items():
        print(f"{name}: {micros:.1f} µs on the host, {micros / times['torch.mm']:.2f}×")


if __name__ == "__main__":
    main()
