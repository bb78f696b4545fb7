"""The checker of the manual's examples notices a wrong value."""

import pytest

from tests.examples import run_example


@pytest.mark.parametrize(
    "line",
    ["2 / 3  # 0.67", "'a', [-1.04]  # 'a', [-1.0]", "{0: 0.68}  # dry days: about {0: 0.7}"],
)
def test_a_shown_value_is_checked(line):
    assert run_example(f"x = 1  # 2\nx  # prose\n{line}\n")[1] == 1


@pytest.mark.parametrize(
    "line",
    ["2 / 3  # 0.66", "0.96  # 1.00", "1.2  # 1", "1, 2  # 1,", "{1: 0.7}  # about {0: 0.7}"],
)
def test_a_wrong_value_fails(line):
    with pytest.raises(AssertionError):
        run_example(f"{line}\n")
