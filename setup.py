"""Installs the repository's folders under `votelab.`, so that they never shadow a user's own."""

from setuptools import find_packages, setup

setup(
    package_dir={"votelab": "."},
    packages=["votelab"]
    + [f"votelab.{name}" for name in find_packages(exclude=["tests*", "benchmarks*"])],
    package_data={"": ["*.css", "*.html", "*.js", "*.json", "*.safetensors"]},
)
