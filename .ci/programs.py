"""Install the programs that some tests run, from conda-forge, into the folder that is given."""

import asyncio
import os
import sys

import rattler


async def install(folder: str) -> None:
    records = await rattler.solve(
        ["conda-forge"], ["seaweedfs", "actionlint"], virtual_packages=rattler.VirtualPackage.detect()
    )
    await rattler.install(records, folder, show_progress=False)


asyncio.run(install(sys.argv[1]))
# rattler's threads may still be releasing Python objects, which crashes an interpreter that is shutting down.
os._exit(0)
