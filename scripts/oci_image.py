"""A container image of the single file, as an archive in the OCI layout that `docker load` reads too."""

import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
MEDIA_TYPE = "application/vnd.oci.image."


def archive(entries: Mapping[str, tuple[int, bytes | None]]) -> bytes:
    """Each entry is a mode, and a content or None for a folder. The same entries give the same bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as out:
        for name, (mode, content) in entries.items():
            entry = tarfile.TarInfo(name)
            entry.mode, entry.size = mode, len(content or b"")
            entry.type = tarfile.DIRTYPE if content is None else tarfile.REGTYPE
            out.addfile(entry, io.BytesIO(content or b""))
    return buffer.getvalue()


def write(program: Path, arch: str, version: str, path: Path) -> None:
    files: dict[str, bytes] = {}

    def blob(kind: str, content: bytes) -> dict[str, object]:
        digest = hashlib.sha256(content).hexdigest()
        files[f"blobs/sha256/{digest}"] = content
        return {"mediaType": MEDIA_TYPE + kind, "digest": f"sha256:{digest}", "size": len(content)}

    platform = {"os": "linux", "architecture": ARCHITECTURES[arch]}
    layer = blob("layer.v1.tar", archive({
        "out": (0o1777, None), "tmp": (0o1777, None), "usr": (0o755, None), "usr/bin": (0o755, None),
        "usr/bin/rootward": (0o755, program.read_bytes())}))
    settings = {"Entrypoint": ["/usr/bin/rootward"], "Cmd": ["--help"], "WorkingDir": "/out",
                "Env": ["PATH=/usr/bin:/bin", "HOME=/tmp"],
                "Labels": {"org.opencontainers.image.title": "Rootward",
                           "org.opencontainers.image.version": version}}
    rootfs = {"type": "layers", "diff_ids": [layer["digest"]]}
    config = blob("config.v1+json", json.dumps({**platform, "config": settings, "rootfs": rootfs}).encode())
    layer_path, config_path = files
    manifest = blob("manifest.v1+json", json.dumps(
        {"schemaVersion": 2, "mediaType": MEDIA_TYPE + "manifest.v1+json", "config": config,
         "layers": [layer]}).encode())
    tags = {"org.opencontainers.image.ref.name": version,
            "io.containerd.image.name": f"localhost/rootward:{version}"}
    documents: dict[str, object] = {
        "oci-layout": {"imageLayoutVersion": "1.0.0"},
        "index.json": {"schemaVersion": 2,
                       "manifests": [manifest | {"platform": platform, "annotations": tags}]},
        "manifest.json": [{"Config": config_path, "RepoTags": [f"localhost/rootward:{version}"],
                           "Layers": [layer_path]}]}
    files |= {name: json.dumps(document).encode() for name, document in documents.items()}
    path.write_bytes(archive({"blobs": (0o755, None), "blobs/sha256": (0o755, None),
                              **{name: (0o644, content) for name, content in files.items()}}))
