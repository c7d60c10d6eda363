"""What a result prints."""

from dataclasses import replace

from ..helpers import (
    regression_result,
)


def test_text_has_the_digits_that_the_error_supports():
    result = replace(
        regression_result(), log_ndc01=-1.23456, log_bf01=3.37, mcse=0.004, tau=100, n=80
    )
    assert repr(result).splitlines()[:8] == [
        "M0            beta[age] = 0",
        "M1            beta[age] ≠ 0",
        "Verdict       Positive evidence for M1, by the neutral-data comparison.",
        "P(M0 | data)  0.225",
        "P(M1 | data)  0.775",
        "NDC           NDC10 = 3.44   (log NDC01 = -1.235 ± 0.004)",
        "Bayes factor  BF01 = 29.1   (log BF01 = 3.370 ± 0.004)",
        "Prior scale   τ = 100, n = 80",
    ]
    assert "NDC10 = 1.97e+434" in repr(replace(result, log_ndc01=-1000))
