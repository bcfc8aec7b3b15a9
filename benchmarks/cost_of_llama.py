"""The time that sg.cost takes for a training step of a Llama of 8 billion parameters.

python -m benchmarks.cost_of_llama
"""

import time

import torch
from transformers import LlamaConfig, LlamaForCausalLM

import shapeguard as sg


def main() -> None:
    sizes = {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32}
    heads = {"num_attention_heads": 32, "num_key_value_heads": 8}
    with torch.device("meta"):
        model = LlamaForCausalLM(LlamaConfig(vocab_size=128256, **sizes, **heads)).bfloat16()
        example = torch.zeros(2, 16, dtype=torch.long)
    optimizer = torch.optim.AdamW(model.parameters())

    def step(ids: torch.Tensor) -> None:
        model(input_ids=ids, labels=ids).loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    step(example)
    times = [time.process_time()]
    cost = sg.cost(step, (example,), dynamic_shapes=("batch seq",))
    times.append(time.process_time())
    batch = cost.largest("batch", memory="80GiB", seq=512)
    times.append(time.process_time())
    formula = cost.peak_bytes
    times.append(time.process_time())
    results = "sg.cost", f"largest = {batch}", f"peak_bytes = {formula}"
    for result, start, end in zip(results, times, times[1:], strict=False):
        print(f"{1000 * (end - start):9.1f} ms  {result}")


if __name__ == "__main__":
    main()
