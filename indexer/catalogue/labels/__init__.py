"""Class labels. An edited label overrides an imported one, which overrides the folder's.

- `from_folders` derives labels from paths.
- `explicit` stores edited and imported labels, and `editing` undoes edits.
- `carrying` keeps those with their pictures as files change; `resemblance` recognises retouches.
- `sheets` imports and exports CSV files, and `matching` finds the files that their rows name.
"""

HOW_TO_LABEL = "give each class a folder of its own, or import labels from a CSV file"
