"""A small table with text, decimals and a gap, and its coefficients by NumPy."""

import numpy as np
import pandas as pd


def plants(rows=40):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sun (h)": random.uniform(1, 9, rows).round(2),
            "soil": random.choice(["clay", "sand, fine", "lœss"], rows),
            "water": random.uniform(500, 5000, rows).round(1),
        }
    )
    frame["height"] = (
        2 * frame["sun (h)"] + 3 * (frame.soil == "clay") + random.normal(size=rows)
    ).round(3)
    frame.loc[5, "water"] = frame.loc[8, "soil"] = None
    return frame


def expected(frame):
    kept = frame.dropna()
    columns = {"sun (h)": kept["sun (h)"], "water": kept.water, "intercept": 1}
    x = pd.DataFrame(columns | {f"soil[{s}]": kept.soil == s for s in ("lœss", "sand, fine")})
    return dict(zip(x, np.linalg.lstsq(x.to_numpy(float), kept.height)[0], strict=True))
