from hypothesis import given
from hypothesis import strategies as st

from tracker.analysis.text.divergence import first_divergence
from tracker.records import Step

ASK, DONE = Step("user", "Refund order 7"), Step("reply", "Your refund is on its way")
FIND, REFUND = Step("call", '{"a": 1, "b": 2}', "find"), Step("call", "{}", "refund")
REWORDED = Step("reply", "Your refund is now on its way!")
steps = st.lists(st.sampled_from([ASK, DONE, FIND, REFUND, REWORDED]), max_size=5)


def test_a_change_of_substance_comes_before_an_earlier_rewording():
    found = first_divergence([ASK, DONE, ASK, FIND], [ASK, REWORDED, ASK, REFUND])
    assert (found.index, found.turn, found.summary) == (3, 2, "a call of refund in place of a call of find")
    assert first_divergence([ASK, DONE], [ASK, REWORDED]).summary == "another reply in turn 1"
    assert first_divergence([ASK, DONE, FIND], [ASK, Step("reply", "Who are you?"), REFUND]).index == 1
    assert first_divergence([ASK, FIND], [Step("user", "Money back, please"), REFUND]).index == 1
    assert first_divergence([ASK, FIND], [ASK]).summary == "the end in place of a call of find"


def test_arguments_are_compared_as_json():
    assert first_divergence([FIND], [Step("call", '{"b":2,"a":1}', "find")]) is None
    assert first_divergence([FIND], [Step("call", "{}", "find")]).summary == "a call of find with other arguments"


@given(steps, steps)
def test_it_finds_a_step_that_differs_whenever_there_is_one(old, new):
    found = first_divergence(old, new)
    assert (found is None) == (old == new)
    assert found is None or found.baseline != found.candidate
