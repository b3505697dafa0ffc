"""Models as JSON: a class's public name, its parameters, and the state that it declares with `saves`."""

from typing import Any

import numpy as np

from gputax.registry import ESTIMATORS, estimator_class
from gputax.saving.values import Json, ValueDecoder, ValueEncoder
from gputax.state import Saved, saved_state


def stored_class(name: str) -> type[Any]:
    """The class that a file names. Only registered ones are ever imported."""
    if name not in ESTIMATORS:
        raise ValueError(f"it names {name!r}, which this release does not know")
    return estimator_class(name)


class ModelEncoder(ValueEncoder):
    def encode(self, value: Any) -> Json:
        name = type(value).__name__
        if name not in ESTIMATORS or type(value) is not estimator_class(name):
            return super().encode(value)
        parameters = value.get_params(deep=False) if hasattr(value, "get_params") else {}
        if parameters.get("backend") == "cupy":
            parameters["backend"] = "auto"  # the machine that loads it decides
        declared = parameters.keys() | saved_state(type(value)).keys()
        attached = {key: item for key, item in vars(value).items() if key not in declared}
        return {
            "model": {
                "class": name,
                "parameters": self._encode_named(parameters),
                "state": self._encode_state(value),
                "user_attributes": self._encode_named(attached),
            }
        }

    def _encode_named(self, values: dict[str, Any]) -> dict[str, Json]:
        return {name: self.encode(value) for name, value in values.items()}

    def _encode_state(self, owner: object) -> dict[str, Json]:
        state = {}
        for attribute, entry in saved_state(type(owner)).items():
            if not hasattr(owner, attribute):
                continue
            value = getattr(owner, attribute)
            is_record = entry.record is not None and value is not None
            state[entry.name] = self._encode_state(value) if is_record else self.encode(value)
        return state


class ModelDecoder(ValueDecoder):
    """It builds only registered classes and the records that they declare."""

    def decode(self, tree: Json) -> Any:
        if not (isinstance(tree, dict) and "model" in tree):
            return super().decode(tree)
        stored = tree["model"]
        cls = stored_class(stored["class"])
        lengths = {"d": stored["state"]["n_features_in_"]} if "n_features_in_" in stored["state"] else {}
        state = self._decode_state(cls, stored["state"], lengths, cls.__name__)
        is_estimator = hasattr(cls, "get_params")
        model = cls(**self._decode_named(stored["parameters"])) if is_estimator else cls(**state)
        attached = self._decode_named(stored["user_attributes"])
        if attached.keys() & saved_state(cls).keys():
            raise ValueError("its user attributes would replace its state")
        vars(model).update(state | attached)
        return model

    def _decode_named(self, trees: dict[str, Json]) -> dict[str, Any]:
        return {name: self.decode(tree) for name, tree in trees.items()}

    def _decode_state(
        self, cls: type, stored: dict[str, Json], lengths: dict[str, int], path: str
    ) -> dict[str, Any]:
        """The values by attribute. `lengths` gathers the length that each letter of a shape stands for."""
        entries = saved_state(cls)
        unknown = stored.keys() - {entry.name for entry in entries.values()}
        if unknown:
            raise ValueError(f"it holds {path}.{min(unknown)}, which this release does not know")
        state = {}
        for attribute, entry in entries.items():
            where = f"{path}.{entry.name}"
            if stored.get(entry.name) is not None:
                state[attribute] = self._decode_entry(entry, stored[entry.name], lengths, where)
            elif entry.is_needed:
                raise ValueError(f"it lacks {where}")
            elif entry.name in stored:
                state[attribute] = None
        return state

    def _decode_entry(self, entry: Saved, tree: Json, lengths: dict[str, int], where: str) -> Any:
        if entry.record is not None:
            return entry.record(**self._decode_state(entry.record, tree, lengths, where))
        value = self.decode(tree)
        if entry.shape and not _has_shape(value, entry.shape, lengths):
            raise ValueError(f"the shape of {where} is wrong")
        return value


def _has_shape(value: object, shapes: str, lengths: dict[str, int]) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype == object:
        return False
    if value.size == 0 and value.ndim > 1:  # a vector is empty where a fit found only noise
        return False
    for letters in shapes.split():
        if len(letters) == value.ndim:
            axes = zip(letters, value.shape, strict=True)
            return all(lengths.setdefault(letter, length) == length for letter, length in axes)
    return False
