"""Writes the SDK's generated files into a directory: generate.py DIR. Needs grpcio-tools, and buf by npx.

The messages that the SDK uses are copied into one proto package of its own, without their options. So they need no
one else's stubs, and can be loaded beside stubs that a program generates from the same protos.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet

ROOT = Path(__file__).resolve().parents[2]
METHODS = ["Session", "InvokeConfined", "RunConfined", "AwaitConfined"]
PACKAGE = "itx.sdk"


def extract(source: FileDescriptorSet) -> FileDescriptorSet:
    timestamp = next(file for file in source.file if file.name == "google/protobuf/timestamp.proto")
    known = {f".{file.package}.{message.name}": message for file in source.file for message in file.message_type}
    copied: dict[str, DescriptorProto] = {}

    def copy(name: str) -> str:
        if name.startswith(".google.protobuf."):
            return name
        message = known[name]
        if name not in copied:
            copied[name] = message
            for field in message.field:
                field.ClearField("options")
                if field.type_name:
                    field.type_name = copy(field.type_name)
            message.ClearField("options")
        return f".{PACKAGE}.{message.name}"

    for method in METHODS:
        copy(f".itx.registry.v1.{method}Request")
        copy(f".itx.registry.v1.{method}Response")
    wire = FileDescriptorProto(
        name="_wire.proto", package=PACKAGE, syntax="proto3", dependency=[timestamp.name], message_type=copied.values()
    )
    return FileDescriptorSet(file=[timestamp, wire])


def main(out: str) -> None:
    build = ["npx", "buf", "build", "--as-file-descriptor-set", "--exclude-source-info", "--output", "-"]
    source = FileDescriptorSet.FromString(subprocess.check_output(build, cwd=ROOT))
    with tempfile.NamedTemporaryFile() as descriptors:
        Path(descriptors.name).write_bytes(extract(source).SerializeToString())
        flags = [f"--descriptor_set_in={descriptors.name}", f"--python_out={out}", f"--pyi_out={out}"]
        subprocess.check_call([sys.executable, "-m", "grpc_tools.protoc", *flags, "_wire.proto"])
    # Some builds of protoc leave out that a bool may be None, and the file must be the same from all.
    types = Path(out, "_wire_pb2.pyi")
    types.write_text(types.read_text().replace(": bool = ...", ": _Optional[bool] = ..."))
    shutil.copyfile(ROOT / "gateway/mcp/mcpserver/tools.json", Path(out, "_tools.json"))


if __name__ == "__main__":
    main(sys.argv[1])
