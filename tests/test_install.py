"""Installed from a wheel or a git URL, the commands work away from the checkout."""

import os
import site
import subprocess
import sys
import venv

import pytest
from commands import ROOT, TINY, metrics

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.name == "nt" or not (ROOT / ".git").exists(), reason="needs a git clone on Unix"
    ),
]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_commands_train_evaluate_and_detect(source, tmp_path):
    def run(*words):
        subprocess.run(list(map(str, words)), check=True, cwd=tmp_path)

    # A new environment that borrows this one's dependencies, but not its votelab.
    venv.create(tmp_path / "env", symlinks=True)
    packages, commands = next(tmp_path.glob("env/lib/*/site-packages")), tmp_path / "env/bin"
    pip, target = [sys.executable, "-m", "pip", "--quiet"], f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", target)
        target = next(tmp_path.glob("votelab-*.whl"))
    run(*pip, "--python", commands / "python", "install", "--no-deps", target)
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    (tmp_path / "utils.py").write_text("raise ImportError('a module of the user was imported')")

    check = "import sys, votelab.engine as e; assert e.__file__.startswith(sys.prefix), e.__file__"
    run(commands / "python", "-c", check)
    run(commands / "votelab-demo")
    assert (tmp_path / "demo_results/simulated_room.html").exists()
    run(
        commands / "votelab-train",
        *TINY,
        "--init_from",
        "bundled",
        "--max_epoch",
        1,
        "--learning_rate",
        0,
    )
    run(commands / "votelab-eval", "--checkpoint_path", "log/model.safetensors", "--val_scenes", 3)
    assert metrics(tmp_path / "eval_results")["0.25"]["mAP"] > 0.2
