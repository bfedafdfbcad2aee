"""XGBoost and cuML bring their own CUDA, so their work is done on the CPU, with host arrays."""

import functools
import json
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec


def _is_on_device(value):
    return hasattr(value, "__cuda_array_interface__")


def _for_host(value):
    if isinstance(value, dict) and "device" in value:
        return value | {"device": "cpu"}
    return value.get() if _is_on_device(value) else value


def _on_host(function):
    """`function` for device arrays. As in both libraries, an array comes back on the device if one was given."""

    @functools.wraps(function)
    def call(*arguments, **keywords):
        result = function(*map(_for_host, arguments), **{key: _for_host(value) for key, value in keywords.items()})
        goes_back = hasattr(result, "__array_interface__") and any(map(_is_on_device, arguments))
        return sys.modules["cupy"].asarray(result) if goes_back else result

    return call


def _reporting_device(train):
    """A booster's configuration is where a program learns whether the GPU was really used."""

    @functools.wraps(train)
    def call(params, *arguments, **keywords):
        booster = train(params, *arguments, **keywords)
        if (device := params.get("device", "cpu")) != "cpu":
            config = json.loads(booster.save_config())
            config["learner"]["generic_param"]["device"] = device
            booster.save_config = functools.partial(json.dumps, config)
        return booster

    return call


def hold_xgboost_on_host(xgboost):
    for owner, name in (
        (xgboost.DMatrix, "__init__"),
        (xgboost.QuantileDMatrix, "__init__"),
        (xgboost.Booster, "set_param"),
        (xgboost.Booster, "inplace_predict"),
        (xgboost, "train"),
    ):
        setattr(owner, name, _on_host(getattr(owner, name)))
    xgboost.train = _reporting_device(xgboost.train)


class _Mirror:
    """A part of scikit-learn, whose functions, classes and estimators take device arrays."""

    def __init__(self, original):
        self._original = original

    def __getattr__(self, name):
        value = getattr(self._original, name)
        return _Mirror(value) if callable(value) else value

    def __call__(self, *arguments, **keywords):
        result = _on_host(self._original)(*arguments, **keywords)
        return _Mirror(result) if hasattr(result, "fit") else result


class _CumlLoader:
    def create_module(self, spec):
        return None

    def exec_module(self, module):
        if module.__name__ == "cuml":
            # The real one hands every allocation to RMM.
            import_module("cupy").cuda.set_allocator(None)
        module.__getattr__ = _Mirror(import_module(module.__name__.replace("cuml", "sklearn"))).__getattr__


def cuml_spec(name):
    return ModuleSpec(name, _CumlLoader(), is_package=True)
