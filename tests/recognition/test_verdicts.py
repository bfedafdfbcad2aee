from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpufp.errors import UsageError
from gpufp.recognition.verdicts import vote

BALLOTS = st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abc"), st.booleans(), st.booleans()), max_size=40)


@given(BALLOTS)
def test_votes_agree_with_a_plain_count(ballots):
    confidences = np.random.default_rng(0).uniform(0.4, 1, len(ballots))
    rows = [
        (group, name, "unknown" if strange else name, confidence) if usable else (group, None, None, np.nan)
        for (group, name, strange, usable), confidence in zip(ballots, confidences, strict=True)
    ]
    groups, nearest, emitter, confidence = ([row[column] for row in rows] for column in range(4))
    votes = vote(nearest, emitter, confidence, groups)
    assert votes.group.tolist() == sorted(set(groups))
    for place, group in enumerate(votes.group):
        own = [row for row in rows if row[0] == group and row[1]]
        is_unknown = 2 * sum(row[2] == "unknown" for row in own) > len(own)
        tally = defaultdict(float)
        for _, name, verdict, weight in own:
            tally[name] += weight * ((verdict == "unknown") == is_unknown)
        winner = max(tally, key=tally.get, default=None)
        assert (votes.bursts[place], votes.nearest[place]) == (len(own), winner)
        assert votes.emitter[place] == ("unknown" if is_unknown else winner)
        if own:
            assert votes.confidence[place] == pytest.approx(tally[winner] / len(own))
            assert votes.agreement[place] == pytest.approx(np.mean([row[2] == votes.emitter[place] for row in own]))


def test_runs_stay_inside_their_group():
    names = list("aabcbbc")
    votes = vote(names, names, np.ones(7), list("xxxyxxy"), run=3)
    assert (votes.group.tolist(), votes.first.tolist()) == (["x", "x", "y"], [0, 4, 3])
    assert (votes.emitter.tolist(), votes.bursts.tolist()) == (["a", "b", "c"], [3, 2, 2])


def test_verdicts_vote_by_recording(model, testing):
    assert model.identify(testing.x).vote(testing.groups).nearest.tolist() == testing.labels[::3].tolist()


def test_columns_must_match():
    with pytest.raises(UsageError, match="one length"):
        vote(["a"], ["a", "b"], [1])
