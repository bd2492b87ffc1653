"""Builds networks for targets, and writes the table in docs/gallery.md.

    python -m benchmarks.gallery [NETWORK]... [--target NAME]... [--stock] [--again failed|all] [--page]

Each outcome is a file in WORK/results: a run goes on where another stopped, and runs can share a folder.
Exporting a network, which is done once, needs timm, torchvision and transformers.
"""

import argparse
import fnmatch
import itertools
import json
from pathlib import Path

from benchmarks.gallery import outcomes, table
from benchmarks.gallery.catalog import NETWORKS, STOCK, TARGETS, Network


def exported(network: Network, work: Path) -> Path:
    if not (path := work / f"{network.name}.onnx").exists():
        from benchmarks.gallery.export import export

        export(network, path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "networks", nargs="*", default=["*"], metavar="NETWORK", help="globs, such as 'swin*'"
    )
    parser.add_argument("--target", action="append", choices=TARGETS)
    parser.add_argument("--stock", action="store_true", help="call the vendor's converter, not modelbuild")
    parser.add_argument("--again", choices=["failed", "all"], help="repeat what has an outcome already")
    parser.add_argument("--page", action="store_true", help="only write the table, from the outcomes so far")
    parser.add_argument("--work", type=Path, default=Path(__file__).with_name("work"))
    options = parser.parse_args()
    (results := options.work.absolute() / "results").mkdir(parents=True, exist_ok=True)
    if options.page:
        table.write({path.stem: json.loads(path.read_bytes()) for path in results.iterdir()})
        return
    networks = [each for each in NETWORKS if any(fnmatch.fnmatch(each.name, g) for g in options.networks)]
    targets = [name for name in options.target or TARGETS if name in STOCK or not options.stock]
    for network, target in itertools.product(networks, targets):
        record = results / f"{network.name}.{target}{'.stock' * options.stock}.json"
        old = json.loads(record.read_bytes())["outcome"] if record.exists() else None
        if old is None or options.again == "all" or (options.again and old != outcomes.BUILT):
            attempt = outcomes.stock if options.stock else outcomes.build
            found = attempt(exported(network, results.parent), target)
            record.write_text(json.dumps(found))
            print(record.stem, *found.values(), flush=True)


if __name__ == "__main__":
    main()
