"""``kernlet cache``: shows, prunes or clears the user's cache of compiled kernels."""

import argparse
import sys

from kernlet import _core, config

MIB = 1 << 20


def _parse_size(text: str) -> int:
    size = float(text)
    if not 0 <= size < 1e12:
        raise ValueError(text)
    return int(size * MIB)


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        "kernlet cache", description="Shows, prunes or clears the cache of compiled kernels."
    )
    parser.add_argument("action", nargs="?", choices=["show", "prune", "clear"], default="show")
    parser.add_argument(
        "--size", type=_parse_size, metavar="MIB", help="the target size; by default, the cache's limit"
    )
    options = parser.parse_args(arguments)
    if options.size is not None and options.action != "prune":
        parser.error("--size applies only to prune")

    slot = (config.CACHE_DIR, None, None)
    directory = _core.get_cache_directory(slot)
    count, size, limit, is_trusted = _core.prune_cache(slot, sys.maxsize)
    if not is_trusted:
        print(
            f"{directory} is not used: it must be a directory of yours that no one else can write to", file=sys.stderr
        )
        return 1
    if options.action != "show":
        target_size = 0 if options.action == "clear" else limit if options.size is None else options.size
        previous_count = count
        count, size, _, _ = _core.prune_cache(slot, target_size)
        print(f"removed {previous_count - count} entries")
    print(f"{directory}: {count} entries, {size / MIB:.1f} MiB of at most {limit / MIB:g} MiB")
    return 0
