"""The part of the stage that runs in Blender's Python. It imports only bpy, NumPy and the standard library."""
