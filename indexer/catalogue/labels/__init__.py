"""Class labels. An edited label overrides an imported one, which overrides the folder's.

- `from_folders` derives labels from paths.
- `explicit` stores edited and imported labels, and keeps them with files that move.
- `sheets` imports and exports CSV files.
"""

HOW_TO_LABEL = "give each class a folder of its own, or import labels from a CSV file"
