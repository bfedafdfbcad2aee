"""The families of the steady-state method, from the SPWVD and the FLOC bispectrum."""

from gpufp.device import Array
from gpufp.features.family import Batch, Block, Family
from gpufp.transforms.steady_state import ENTROPY_NAMES, PROFILE_NAMES


class Entropies(Family):
    name = "entropies"

    def blocks(self) -> dict[str, Block]:
        return {"all": Block(ENTROPY_NAMES)}

    def compute(self, batch: Batch) -> Array:
        return batch.analysis.entropies()


class Profiles(Family):
    """The vectors behind the entropies, each normalised and pooled."""

    name = "profiles"

    def blocks(self) -> dict[str, Block]:
        return {"all": Block(PROFILE_NAMES)}

    def compute(self, batch: Batch) -> Array:
        return batch.analysis.profiles()


class Published(Family):
    """The satellite study's own pair. Its slice is of the `power` estimator, whatever the settings say."""

    name = "published"

    def blocks(self) -> dict[str, Block]:
        return {"all": Block(["published_singular_value_entropy", "published_slice_entropy"])}

    def compute(self, batch: Batch) -> Array:
        pair = [batch.analysis.singular_value_entropy(), batch.analysis.slice_entropy("power")]
        return batch.backend.xp.concatenate(pair, 1)
