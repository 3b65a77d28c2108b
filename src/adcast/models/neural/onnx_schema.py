"""The part of ONNX's schema that a graph may use, as protobuf classes with ONNX's own field numbers.

It has no field for an operator's domain, a function, an inner graph or external data, so none can be asked for.
The onnx package has the whole schema, but takes longer to import than a model does to open.
"""

from typing import Any

from google.protobuf import descriptor_pb2, message_factory  # type: ignore[import-untyped]

# A type in a list is repeated. A capital marks a message.
_SCHEMA: dict[str, dict[str, tuple[int, str | list[str]]]] = {
    "Tensor": {"dims": (1, ["int64"]), "data_type": (2, "int32"), "name": (8, "string"), "raw_data": (9, "bytes")},
    "Attribute": {
        "name": (1, "string"),
        "f": (2, "float"),
        "i": (3, "int64"),
        "s": (4, "bytes"),
        "t": (5, "Tensor"),
        "floats": (7, ["float"]),
        "ints": (8, ["int64"]),
        "type": (20, "int32"),
    },
    "Node": {
        "input": (1, ["string"]),
        "output": (2, ["string"]),
        "name": (3, "string"),
        "op_type": (4, "string"),
        "attribute": (5, ["Attribute"]),
    },
    "Value": {"name": (1, "string"), "type": (2, "bytes")},
    "Graph": {
        "node": (1, ["Node"]),
        "name": (2, "string"),
        "initializer": (5, ["Tensor"]),
        "input": (11, ["Value"]),
        "output": (12, ["Value"]),
    },
    "Opset": {"version": (2, "int64")},
    "Model": {"ir_version": (1, "int64"), "graph": (7, "Graph"), "opset_import": (8, ["Opset"])},
}

DATA_TYPES = {"float32": 1, "int32": 6, "int64": 7, "bool": 9, "float64": 11}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="adcast.proto")
    for message_name, fields in _SCHEMA.items():
        message = file.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            repeated = isinstance(declared, list)
            kind = declared[0] if isinstance(declared, list) else declared
            typed = {"type_name": kind} if kind in _SCHEMA else {"type": f"TYPE_{kind.upper()}"}
            message.field.add(
                name=name, number=number, label="LABEL_REPEATED" if repeated else "LABEL_OPTIONAL", **typed
            )
    return message_factory.GetMessages([file])


_CLASSES = _classes()
GraphMessage = _CLASSES["Graph"]
ModelMessage = _CLASSES["Model"]
