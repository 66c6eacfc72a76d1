"""Runs tasks on a Dask cluster. Its workers need puncta, but no access to the files."""

import pickle
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TypeVar

from puncta.errors import PunctaError, SettingsError
from puncta.workers import Workers

try:
    import cloudpickle
    import distributed
except ModuleNotFoundError:
    raise PunctaError(
        "a scheduler needs Dask: pip install '.[cluster]' in puncta's folder"
    ) from None

Result = TypeVar("Result")

CONNECT_SECONDS, WORKER_SECONDS = 10, 60
MOST_IN_FLIGHT = 64  # the client holds the input of each


def _perform(task: bytes) -> bytes:
    with Workers(1) as workers:
        return cloudpickle.dumps(pickle.loads(task)(workers))


class Cluster:
    def __init__(self, address: str) -> None:
        self._address = address
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        try:
            self._client = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError):
            raise SettingsError(f"{address}: no Dask scheduler answers there") from None
        try:
            self._client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            self.close()
            raise SettingsError(f"{address}: the cluster has no workers") from None
        self.in_flight = min(sum(self._client.nthreads().values()) + 1, MOST_IN_FLIGHT)

    def run(self, task: Callable[[Workers], Result]) -> Result:
        # The scheduler keeps the input, and so can hand it to another worker if one dies.
        try:
            future = self._client.submit(_perform, cloudpickle.dumps(task), pure=False)
            return pickle.loads(future.result())
        except (distributed.KilledWorker, CancelledError, ImportError, OSError) as error:
            cause = str(error).partition("\n")[0]
            raise SettingsError(f"the cluster at {self._address} failed: {cause}") from None

    def close(self) -> None:
        self._client.close()
