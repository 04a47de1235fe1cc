"""The source and the licence terms of the authors' weights."""

RELEASE_URL = "https://github.com/prraoo/lite2relight"
LICENCE_NOTICE = (
    "The Lite2Relight weights belong to their authors and build on NVIDIA's EG3D: non-commercial use only. "
    f"Download pretrained.zip, and read the licence, at {RELEASE_URL}"
)
