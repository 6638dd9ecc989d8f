"""An edited label beats one from a CSV sheet, which beats that of the folder."""

HOW_TO_LABEL = "give each class a folder of its own, or import labels from a CSV file"
