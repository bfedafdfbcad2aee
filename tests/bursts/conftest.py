import pytest

UNSETTLED = (
    "square-200-0.5-70",
    "chirps-0.03125",
    "35-square",
    "35-tone",
    "35-ook",
    "coloured--10",
    "spurs--30",
    "non_finite",
)


@pytest.fixture(autouse=True)
def unsettled(request):
    if any(name in request.node.name for name in UNSETTLED):
        request.applymarker(pytest.mark.xfail(reason="a spare or lost row"))
