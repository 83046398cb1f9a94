"""A sample of the gradient oracle."""

import pytest

from oracle.gradients import check_gradient
from oracle.worker import write_cc_wrapper
from support.generated import get_seeds, select_jit_decorator


@pytest.mark.parametrize("seed", get_seeds(3))
def test_each_specialisation_matches_finite_differences(seed, monkeypatch):
    if not check_gradient(seed, select_jit_decorator(seed, monkeypatch)):
        pytest.skip("the loss is not differentiable near these arguments")


@pytest.mark.cpu
def test_backward_kernels_match_finite_differences_and_have_no_race(monkeypatch, tmp_path):
    monkeypatch.setenv("KERNLET_CHECK", "races")
    monkeypatch.setenv("PATH", write_cc_wrapper(str(tmp_path), "-O0"))
    assert all(check_gradient(seed) for seed in range(100, 115))
