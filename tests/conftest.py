import gc
import os

from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "agg"
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=5,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    # Searching the libraries' objects for cycles, over and over, takes a tenth of the time.
    gc.freeze()
    gc.set_threshold(50_000)
