"""What can be checked of the image without a container engine."""

import re
import shutil
import subprocess

import tomllib
from harness import DEPLOY, ROOT, SPIKELINE, run

DOCKERFILE = (DEPLOY / "docker/Dockerfile").read_text()
CONFIG = (DEPLOY / "docker/spikeline.toml").read_text()


def test_the_context_holds_all_that_the_build_reads(tmp_path):
    for pattern in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        for path in ROOT.glob(pattern):
            copy = tmp_path / path.relative_to(ROOT)
            copy.parent.mkdir(parents=True, exist_ok=True)
            (shutil.copytree if path.is_dir() else shutil.copy)(path, copy)
    run("cargo", "metadata", "--no-deps", "--format-version=1", "--offline", cwd=tmp_path)
    embedded = [
        source.parent / name
        for source in tmp_path.rglob("*.rs")
        for name in re.findall(r'include_(?:bytes|str)!\(\s*"(.*?)"', source.read_text())
    ]
    copied = re.findall(r"^COPY ([^-]\S*)", DOCKERFILE, re.MULTILINE)
    needed = embedded + [tmp_path / name for name in [*copied, "Cargo.lock", "build.rs", "proto/wire.proto"]]
    assert embedded and not [path for path in needed if not path.exists()]


def test_the_base_images_suit_the_crate():
    version = tomllib.loads((ROOT / "Cargo.toml").read_text())["package"]["rust-version"]
    assert f"FROM rust:{version}-" in DOCKERFILE
    libraries = set(re.findall(r"(\w+)\.so\S* =>", run("ldd", SPIKELINE).stdout))
    assert "libc" in libraries and libraries <= {"libc", "libm", "libgcc_s"}


def test_the_container_starts_only_with_keys(tmp_path):
    (tmp_path / "container.toml").write_text(CONFIG.replace('"/keys', f'"{tmp_path}'))
    check = [SPIKELINE, "serve", "--config", tmp_path / "container.toml", "--check"]
    refused = subprocess.run(check, capture_output=True, text=True)
    assert refused.returncode == 1 and "daemon.toml" in refused.stderr
    run(SPIKELINE, "keygen", tmp_path)
    run(*check)
    assert f"EXPOSE {' '.join(re.findall(r'0.0.0.0:([0-9]+)', CONFIG))}\n" in DOCKERFILE
