"""The executor of a Dask cluster, for the commands on folders."""

import contextlib
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor

import normscope as ns


@contextlib.contextmanager
def executor_at(address: str | None) -> Iterator[Executor | None]:
    """Yield the executor of the Dask cluster at this address, or None without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client

        client = Client(address, set_as_default=False)
    except ModuleNotFoundError:
        raise ns.SettingsError('cluster: it needs Dask; pip install ".[cluster]"') from None
    except (OSError, ValueError) as error:
        raise ns.SettingsError(f"cluster: cannot reach {address}: {error}") from None
    with _without_logging(), client:
        try:
            yield client.get_executor(pure=False)
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise
            raise ns.SettingsError(
                f"cluster: lost the scheduler at {address}; a rerun goes on from what is finished"
            ) from None


@contextlib.contextmanager
def _without_logging() -> Iterator[None]:
    """Silence logging within the block. Dask logs a traceback for each attempt to reconnect."""
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
