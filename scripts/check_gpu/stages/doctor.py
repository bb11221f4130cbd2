"""`weft doctor` checks each kernel against its reference."""

from case import Case
from findings import CaseEnded, Finding
from schedule import Stage


def examine(case: Case) -> Finding:
    doctor = case.start_weft("doctor", {"device": "cuda", "nproc": 1})
    try:
        case.wait(doctor, seconds=120)
    except CaseEnded as ending:
        return Finding(ending.finding.status, f"{ending.finding.text}\n{doctor.stdout}")
    if "compute capability" not in doctor.stdout:
        return Finding("FAILED", f"it names no GPU\n{doctor.stdout}")
    text = "" if "cuDNN" in doctor.stdout else "PyTorch offers no cuDNN attention here"
    return Finding("ok", f"{text}\n{doctor.stdout}")


STAGE = Stage(
    "doctor",
    "each kernel against its reference",
    seconds=45,
    cases=lambda _: {"kernels": examine},
    is_alone=True,
)
