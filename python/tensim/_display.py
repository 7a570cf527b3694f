"""What reports and tables share: data frames, and pages in a notebook."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


def frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    """A nested key becomes a column such as `dram.read_bytes`."""
    try:
        import pandas as pd
    except ModuleNotFoundError as error:
        error.add_note("A data frame needs pandas: `pip install pandas`.")
        raise
    return pd.json_normalize(rows)


def embed(page: str) -> str:
    """A whole document in a frame, which keeps its styles and scripts from the notebook's."""
    return (
        f'<iframe srcdoc="{html.escape(page)}" sandbox="allow-scripts allow-downloads"'
        ' style="width:100%;height:900px;border:0"></iframe>'
    )
