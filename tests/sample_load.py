"""Writes the generated `load.csv` that the manual's examples read: 30 days, hourly."""

import math
import random
import sys
from datetime import datetime, timedelta
from pathlib import Path


def write(path):
    noise, lines = random.Random(0), ["timestamp,value"]
    for hour in range(720):
        time = datetime(2025, 3, 3) + timedelta(hours=hour)
        usual = (520 - 380 * math.cos(hour * math.tau / 24)) * (0.8 if time.weekday() > 4 else 1)
        lines.append(f"{time.isoformat()}Z,{usual * noise.lognormvariate(0, 0.08):.1f}")
    Path(path).write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    write(sys.argv[1])
