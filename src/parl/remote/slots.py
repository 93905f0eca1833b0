"""Room in the cluster for one actor, reserved first so that a full cluster is an error."""

import gc
from typing import Any

from parl.remote import client
from parl.remote.exceptions import ResourceError

_USUAL_SECONDS = 1
# Long enough for the slot of an object that has just ended to come free.
_WAIT_SECONDS = 5


class Slot:
    def __init__(self, name: str, cpus: float = 1, gpus: float = 0) -> None:
        self._connection = client.current()
        self._ray = ray = self._connection.ray
        self._needs = {"CPU": cpus, "GPU": gpus}
        bundle = {resource: amount for resource, amount in self._needs.items() if amount}
        wanted = " and ".join(f"{amount:g} {resource}" for resource, amount in bundle.items())
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if not any(all(node.get(r, 0) >= n for r, n in bundle.items()) for node in nodes):
            raise ResourceError(f"{name} needs {wanted}, and no node of the cluster has that many")
        self._group = ray.util.placement_group([bundle])
        if not self._group.wait(_USUAL_SECONDS):
            gc.collect()  # a proxy in a cycle of references may be holding a slot
        if not self._group.wait(_WAIT_SECONDS):
            self.release()
            total = ray.cluster_resources()
            has = " and ".join(f"{total.get(resource, 0):g} {resource}" for resource in bundle)
            raise ResourceError(
                f"the cluster is full: {name} needs {wanted}, and its {has} are taken; end other "
                "objects, or add slots with cpu_num"
            )

    def start(self, cls: type, *args: Any, **options: Any) -> Any:
        """A Ray actor in this slot."""
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        options |= {
            "num_cpus": self._needs["CPU"],
            "num_gpus": self._needs["GPU"],
            "scheduling_strategy": PlacementGroupSchedulingStrategy(self._group),
        }
        return self._ray.remote(cls).options(**options).remote(*args)

    def release(self) -> None:
        """This ends the actor too."""
        if self._group is not None and self._connection.is_open:
            group, self._group = self._group, None
            self._ray.util.remove_placement_group(group)
