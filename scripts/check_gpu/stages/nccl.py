"""Two ranks on the one card, against one process.

NCCL refuses two ranks on one GPU of one host, but tells hosts apart by NCCL_HOSTID.
"""

import re
import socket
from functools import partial

from case import Case
from comparison import compare
from findings import CaseEnded, Finding
from schedule import Stage
from workloads import TINY

# Only while connecting. An error in a later exchange is a failure.
REFUSAL = re.compile(r".*(Duplicate GPU|NCCL cannot (connect|listen)).*")
OVER_LOOPBACK = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": "1", "NCCL_DEBUG": "WARN"}


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def train(mesh: str, dtype: str, case: Case) -> Finding:
    settings = TINY.write(case.folder) | {"dtype": dtype, "max_steps": 3, "learning_rate": 1e-3}
    single = case.start_training(settings)
    settings |= {"mesh": mesh, "num_processes": 2, "memory_limit": "3GB", "timeout": "30s"}
    settings["coordinator_address"] = f"127.0.0.1:{free_port()}"
    ranks = [
        case.start_training(
            settings | {"process_id": rank}, OVER_LOOPBACK | {"NCCL_HOSTID": f"weft-check-{rank}"}
        )
        for rank in range(2)
    ]
    try:
        found = case.finish_training(ranks[0])
        case.wait(ranks[1])
    except CaseEnded:
        if refusal := REFUSAL.search("".join(rank.stderr for rank in ranks)):
            return Finding("skipped", f"NCCL refuses\n{refusal[0]}")
        raise
    if "over 2 processes" not in ranks[0].stderr:
        return Finding("FAILED", "weft does not say that it ran on 2 processes")
    return compare(found, case.finish_training(single), dtype)


STAGE = Stage(
    "nccl",
    "two ranks on the one card, against one process",
    seconds=35,
    cases=lambda _: {
        "fsdp, float32": partial(train, "1,2,1,1", "float32"),
        "tp, float32": partial(train, "1,1,2,1", "float32"),
        "dp, bfloat16": partial(train, "2,1,1,1", "bfloat16"),
        "tp, bfloat16": partial(train, "1,1,2,1", "bfloat16"),
        "sp, float32": partial(train, "1,1,1,2", "float32"),
        # Ring attention merges another kernel's results in bfloat16.
        "sp, bfloat16": partial(train, "1,1,1,2", "bfloat16"),
    },
)
