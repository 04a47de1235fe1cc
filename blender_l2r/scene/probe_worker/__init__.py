"""The light probe renderer. It modifies the open file, so it runs only in a second Blender, never in the user's."""
