"""`nlfa fit` on public files exactly as their users pass them around."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks import harness


def as_found(folder, seeds):
    """What was fitted, or why the file was refused. The air quality files get --missing=-200."""
    results = {}
    for path in sorted(Path(folder, "as-found").iterdir()):
        with tempfile.TemporaryDirectory() as out:
            options = ["--missing=-200"] * path.name.startswith("AirQuality")
            command = [
                sys.executable,
                "-m",
                "nlfa",
                "fit",
                path,
                "--out",
                out,
                "--seed",
                str(seeds[0]),
                *options,
            ]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                print(done.stderr.splitlines()[-1])
                results[path.name] = {"rows": "refused"}
                continue
            summary = json.loads(Path(out, "summary.json").read_text())
        results[path.name] = {
            "rows": summary["n_rows"],
            "columns used": len(summary["columns_used"]),
            "set aside": len(summary["columns_set_aside"]),
            "factors": summary["n_factors"],
        }
    return results


if __name__ == "__main__":
    harness.main(__doc__, (as_found,), [0])
