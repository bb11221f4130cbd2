"""Train on two ranks in two network namespaces, joined by a link of limited bandwidth, and compare
each mesh's step time with the plan's. It needs root, and iproute2."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measuring import WEFT, Run, common_flags, make_parser, measure, print_heading

HOSTS = [f"weft{os.getpid()}-{number}" for number in range(2)]
ADDRESSES = ["10.77.0.1", "10.77.0.2"]


def shell(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextmanager
def two_hosts(bytes_per_second: int) -> Iterator[None]:
    try:
        for host in HOSTS:
            shell(f"ip netns add {host}")
        shell(f"ip link add eth0 netns {HOSTS[0]} type veth peer name eth0 netns {HOSTS[1]}")
        for host, address in zip(HOSTS, ADDRESSES, strict=True):
            shell(f"ip -n {host} address add {address}/24 dev eth0")
            shell(f"ip -n {host} link set eth0 up")
            shell(f"ip -n {host} link set lo up")
            limit = f"rate {8 * bytes_per_second}bit burst 512kb latency 20ms"
            shell(f"tc -n {host} qdisc add dev eth0 root tbf {limit}")
        yield
    finally:
        for host in HOSTS:
            subprocess.run(["ip", "netns", "delete", host], check=False)


def measured_seconds(flags: list[str], options: argparse.Namespace, scratch: Path) -> float:
    folder = scratch / "weft"
    shutil.rmtree(folder, ignore_errors=True)
    flags = [*flags, f"--output_dir={folder}", "--save_strategy=no", "--num_processes=2"]
    flags.append(f"--coordinator_address={ADDRESSES[0]}:29500")
    with (scratch / "log").open("w") as log:
        ranks = [
            subprocess.Popen(
                ["ip", "netns", "exec", host, WEFT, "train", *flags, f"--process_id={number}"],
                env=os.environ | {"HF_HUB_OFFLINE": "1"},
                stderr=log,
            )
            for number, host in enumerate(HOSTS)
        ]
        if [rank.wait() for rank in ranks] != [0, 0]:
            raise SystemExit((scratch / "log").read_text())
    run = Run.from_lines((folder / "metrics.jsonl").read_text(), peak_bytes=0)
    return float(options.rows * options.length / run.tokens_per_second)


def main() -> None:
    parser = make_parser(__doc__, rows=4)
    parser.set_defaults(rounds=1, updates=2)
    parser.add_argument("--axes", nargs="+", default=["dp", "fsdp", "tp", "sp"], help="to try")
    parser.add_argument("--megabytes", type=int, default=100, help="per second, each way")
    options = parser.parse_args()
    bandwidth = options.megabytes * 10**6
    print_heading(options)
    print("| mesh | planned | of that, computing | measured | planned ÷ measured |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name, two_hosts(bandwidth):
        scratch = Path(name)
        common = [*common_flags(options, scratch), f"--max_length={options.length}"]
        # The namespaces cannot reach the Hub.
        measure([str(WEFT), "train", *common, "--prepare_only"], scratch)
        for axis in options.axes:
            flags = [*common, f"--mesh={axis}=2"]
            command = [str(WEFT), "plan", *flags, "--nproc=2", f"--network_gbps={8e-9 * bandwidth}"]
            plan = json.loads(measure([*command, "--json"], scratch)[0])["seconds"]
            seconds = min(measured_seconds(flags, options, scratch) for _ in range(options.rounds))
            times = " | ".join(
                f"{each:.1f} s" for each in (plan["step"], plan["computing"], seconds)
            )
            print(f"| {axis} = 2 | {times} | {plan['step'] / seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
