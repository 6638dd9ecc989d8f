"""The Streamlit app. `main.py` lists its pages, and `parts/` holds what they share."""
