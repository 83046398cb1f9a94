"""Archives of pickles and exported kernels, one for each format version, for the backward-compatibility tests.

An archive never changes. A release with a new format adds one, by running ``python -m stored.write N`` in tests/.
"""

import zipfile
from pathlib import Path

ARCHIVE_DIRECTORY = Path(__file__).parent
ARCHIVES = sorted(path.stem for path in ARCHIVE_DIRECTORY.glob("*.zip"))


def open_archive(name, mode="r"):
    return zipfile.ZipFile(ARCHIVE_DIRECTORY / f"{name}.zip", mode, zipfile.ZIP_DEFLATED)
