"""Installs conda-forge's micromamba in the given folder, with the conda project's py-rattler."""

import asyncio
import sys

import rattler


async def install_micromamba(folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, target_prefix=folder, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install_micromamba(sys.argv[1]))
