"""Times transformers' decoding in bf16, under torch.compile with a static cache and a CUDA graph.

The arguments are a folder with config.json, the prompt's length and the steps to time. As in ignis,
the graph picks each token, and the host reads it back.
"""

import statistics
import sys
import time

import torch
from transformers import AutoConfig, AutoModelForCausalLM, StaticCache

RUNS = 5


@torch.no_grad()
def main() -> None:
    config = AutoConfig.from_pretrained(sys.argv[1])
    length, steps = map(int, sys.argv[2:])
    with torch.device("cuda"):
        model = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    cache = StaticCache(config=model.config, max_cache_len=length + steps)
    prompt = torch.arange(length, device="cuda")[None]
    token = torch.zeros((1, 1), dtype=torch.long, device="cuda")
    position = torch.zeros_like(token)

    def prefill() -> None:
        cache.reset()
        output = model(input_ids=prompt, past_key_values=cache, use_cache=True)
        token.copy_(output.logits[:, -1:].argmax(-1))
        position.fill_(length)

    @torch.compile(dynamic=False)
    def pick(ids: torch.Tensor, at: torch.Tensor) -> torch.Tensor:
        output = model(
            input_ids=ids, position_ids=at, past_key_values=cache, use_cache=True
        )
        return output.logits.argmax(-1)

    def step() -> None:
        token.copy_(pick(token, position))
        position.add_(1)

    prefill()
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        step()

    rates: list[float] = []
    for _ in range(RUNS):
        prefill()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            graph.replay()
            token.item()
        rates.append(steps / (time.perf_counter() - start))
        if int(cache.get_seq_length()) != length + steps:
            raise RuntimeError("the graph did not fill the cache")
    print(f"tokens\t{statistics.median(rates)}")


if __name__ == "__main__":
    main()
