"""Install the programs that some tests run, from conda-forge, into the folder that is given."""

import asyncio
import sys

import rattler


async def install(folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["seaweedfs", "actionlint"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(sys.argv[1]))
