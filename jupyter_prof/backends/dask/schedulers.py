"""Finds the scheduler that `--dask` means, or raises `OptionError`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from jupyter_prof.contract.errors import OptionError, fault, suggestion
from jupyter_prof.contract.flags import is_address
from jupyter_prof.model.text import kind_of

NO_CLIENT = (
    "--dask found no client. Make one before the profile starts, as in `client = dask.distributed.Client()`, "
    "or give a scheduler's address."
)


class Scheduler(NamedTuple):
    address: str
    connection_args: dict[str, Any]
    is_known_to_run: bool = True


def find_scheduler(wanted: object, namespace: Mapping[str, object]) -> Scheduler:
    given = f"--dask {wanted}" if isinstance(wanted, str) else "--dask"
    if isinstance(wanted, str) and not is_address(wanted):
        wanted = _look_up(wanted, namespace)
        if wanted is True:
            raise OptionError(f"{given}: it is a bool, not a Dask client, a cluster or a scheduler's address.")
    try:
        import distributed
    except ImportError as error:
        raise OptionError(f'--dask needs dask.distributed: `pip install "dask[distributed]"`. ({error})') from None
    from distributed.deploy.cluster import Cluster

    if wanted is True:
        try:
            wanted = distributed.default_client()
        except ValueError:
            raise OptionError(NO_CLIENT) from None
    if isinstance(wanted, str) and is_address(wanted):
        return Scheduler(wanted, distributed.Security().get_connection_args("client"), is_known_to_run=False)
    if isinstance(wanted, distributed.Client):
        _check(given, "client", wanted, wanted.status)
        return Scheduler(wanted.scheduler.address, wanted.connection_args)
    if isinstance(wanted, Cluster):
        _check(given, "cluster", wanted, wanted.status.name)
        security = getattr(wanted, "security", None) or distributed.Security()
        return Scheduler(wanted.scheduler_address, security.get_connection_args("client"))
    raise OptionError(f"{given}: it is {kind_of(wanted)}, not a Dask client, a cluster or a scheduler's address.")


def _check(given: str, kind: str, value: Any, status: str) -> None:
    if status in ("closed", "closing"):
        raise OptionError(f"{given}: the {kind} is closed.")
    if value.asynchronous:
        raise OptionError(
            f"{given}: the {kind} is asynchronous, and its event loop stands still while a profile starts and ends. "
            "Use one without `asynchronous=True`, or give the address of a scheduler in another process."
        )
    if status != "running":
        raise OptionError(f"{given}: the {kind} is not connected to a scheduler. Its status is {status!r}.")


def _look_up(name: str, namespace: Mapping[str, object]) -> object:
    first, *rest = parts = name.split(".")
    if not all(each.isidentifier() for each in parts):
        raise OptionError(
            f"--dask takes a name such as `client` or an address such as `tcp://host:8786`, not {name!r}."
        )
    if first not in namespace:
        near = suggestion(first, (each for each in namespace if isinstance(each, str)))
        raise OptionError(f"--dask {name}: there is no `{first}`. It has to exist before the profile starts.{near}")
    value = namespace[first]
    for part in rest:
        try:
            value = getattr(value, part)
        except Exception as error:
            raise OptionError(fault(f"--dask {name}", error)) from None
    return value
