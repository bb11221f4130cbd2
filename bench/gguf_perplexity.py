"""Export a model at each quantization, and compare its perplexity with llama-quantize's file."""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path

from measuring import WEFT, measure

FORMATS = ["bf16", "f16", "q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]


def perplexity(file: Path, options: argparse.Namespace) -> float:
    command = ["llama-perplexity", "-m", str(file), "-f", options.text, "-c", "256", "-b", "256"]
    command += ["--chunks", str(options.chunks), "--no-warmup"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return float(re.findall(r"PPL = ([\d.]+)", done.stdout + done.stderr)[-1])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("text", help="a text file")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="any source")
    parser.add_argument("--chunks", type=int, default=4, help="of 256 tokens")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)

        def export(quantization: str) -> tuple[Path, int]:
            file = scratch / f"{quantization}.gguf"
            command = [
                str(WEFT),
                "export",
                options.model,
                str(file),
                "--quantization",
                quantization,
            ]
            return file, measure(command, scratch)[1]

        exact, theirs = export("f32")[0], scratch / "theirs.gguf"
        print(f"f32     {perplexity(exact, options):.4f}", flush=True)
        for quantization in options.formats:
            ours, peak = export(quantization)
            subprocess.run(
                ["llama-quantize", exact, theirs, quantization], capture_output=True, check=True
            )
            own, reference = perplexity(ours, options), perplexity(theirs, options)
            print(
                f"{quantization:8}{own:.4f}, and {reference:.4f} by llama-quantize; "
                f"{ours.stat().st_size / 1e6:.0f} MB, written in {peak / 1e6:.0f} MB of memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
