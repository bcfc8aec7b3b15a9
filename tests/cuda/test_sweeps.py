import random

import pytest
import torch
from support import op_database
from support import torch_models as models
from support.torch_checks import assert_replays, trace_marked

import shapeguard as sg

CASES = models.TRANSFORMERS | models.OTHERS


def test_a_seeded_part_of_torchs_operator_database():
    chosen = random.Random(1).sample(op_database.operators(), 50)
    refused = [x.full_name for x in chosen if op_database.check_operator(x, 2, device="cuda")]
    assert len(refused) <= 3, refused


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("trains", [False, True])
def test_a_model_in_mixed_precision(name, trains):
    case = CASES[name]
    model = case.build().cuda().train(trains)
    parameters = list(model.parameters())

    def step(**inputs):
        # The experts' results are copied into a float tensor, which autocast would break.
        with torch.autocast("cuda", torch.bfloat16, enabled=name != "experts"):
            output = model(**inputs)
        scores = output if isinstance(output, torch.Tensor) else output[0]
        if not (trains and parameters):
            return scores
        return torch.autograd.grad(scores.float().square().mean(), parameters, allow_unused=True)

    def inputs(*sizes):
        return {key: each.cuda() for key, each in case.inputs(*sizes).items()}

    traced = trace_marked(step, sg.maybe_mark_dynamic, inputs(3, 5), case.axes)
    assert_replays(traced, step, **inputs(2, 7))
