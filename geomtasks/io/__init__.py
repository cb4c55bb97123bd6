"""The outside: images, the store, point files and exports."""
