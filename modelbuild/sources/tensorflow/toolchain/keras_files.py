"""A .keras or .h5 file, loaded by the Keras that saved it. No code that the file holds is run."""

import json
import re
import zipfile
from pathlib import Path
from typing import Any

import h5py
import tensorflow as tf

AS_SAVED_MODEL = "Where its code is, call `model.export(FOLDER)`, and name that folder instead."


class Refused(Exception):
    """The message follows the file's name, and has a way on."""


def is_keras(path: str) -> bool:
    return h5py.is_hdf5(path) or zipfile.is_zipfile(path)


def load(path: str) -> Any:
    version, config = _header(path)
    if re.search(r'"class_name":\s*"Lambda"', config):
        raise Refused(f"has a Lambda layer, which is Python code and is not run. {AS_SAVED_MODEL}")
    if version.startswith("3"):
        import keras
    else:
        import tf_keras as keras
    # Keras goes by the suffix.
    (named := Path("model.h5" if h5py.is_hdf5(path) else "model.keras")).symlink_to(path)
    try:
        return keras.models.load_model(str(named), compile=False)
    except Exception as error:
        if unknown := re.findall(r"(?:locate \w+|Unknown [\w ]+:) '([^']+)'", str(error)):
            raise Refused(f"needs the code of {unknown[-1]}, which Keras lacks. {AS_SAVED_MODEL}") from None
        cause = " ".join(str(error).rpartition("Exception encountered:")[2].split())[:300]
        raise Refused(f"cannot be loaded by Keras {keras.__version__}: {cause}\n{AS_SAVED_MODEL}") from None


def _header(path: str) -> tuple[str, str]:
    """The version of Keras, and the architecture as JSON."""
    if zipfile.is_zipfile(path) and not h5py.is_hdf5(path):
        with zipfile.ZipFile(path) as archive:
            version, config = json.loads(archive.read("metadata.json")), archive.read("config.json")
        return version["keras_version"], json.dumps(json.loads(config))
    try:
        with h5py.File(path) as file:
            version, config = (file.attrs.get(name, "") for name in ("keras_version", "model_config"))
    except OSError:
        raise Refused("is truncated or damaged.") from None
    if not config:
        raise Refused("holds weights and no network. Load them into the model, and call `model.save(FILE)`.")
    return version.decode() if isinstance(version, bytes) else version, json.dumps(json.loads(config))


def signature(model: Any) -> Any:
    """The model in inference mode, as a SavedModel would serve it. Ports are named for their layers."""
    if not (inputs := getattr(model, "inputs", None)):
        raise Refused("was saved before it had an input shape. Start it with `keras.Input`.")
    specs = [tf.TensorSpec(x.shape, x.dtype, name=re.sub(r"\W", "_", _layer(x))) for x in inputs]
    structure = getattr(model, "_inputs_struct", getattr(model, "_nested_inputs", None))

    def serve(*tensors: Any) -> dict[str, Any]:
        given = tensors[0] if structure is None else tf.nest.pack_sequence_as(structure, tensors)
        results = model(given, training=False)
        flat = tf.nest.flatten(results)
        if isinstance(results, dict) and len(results) == len(flat):
            return results
        names = list(map(_layer, model.outputs))
        unique = (f"{name}_{index}" if names.count(name) > 1 else name for index, name in enumerate(names))
        return dict(zip(unique, flat, strict=True))

    return tf.function(serve, autograph=False).get_concrete_function(*specs)


def _layer(tensor: Any) -> str:
    return tensor._keras_history[0].name
