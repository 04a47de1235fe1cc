"""Installation of, and communication with, the backend process. Nothing here imports bpy."""
