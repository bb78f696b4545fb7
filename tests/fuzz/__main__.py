import sys
import tempfile
import warnings
from pathlib import Path

import atheris

COMPILED = ["densio_service.core.idempotency", "densio_service.core.screening"]
"""numba cannot compile what atheris has instrumented."""

with atheris.instrument_imports(
    include=["densio_service"], exclude=COMPILED, enable_loader_override=False
):
    from tests.fuzz import assets, exports, files, fits, models, readings  # noqa: F401 (they register)
    from tests.fuzz.target import TARGETS

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"Name a target: {', '.join(TARGETS)}.")
target, flags = TARGETS[sys.argv[1]], sys.argv[2:]
warnings.filterwarnings("error", append=True)
corpus = Path(tempfile.gettempdir(), "densio-fuzz", sys.argv[1])  # It grows from run to run.
corpus.mkdir(parents=True, exist_ok=True)
for number, example in enumerate(target.examples):
    target.accepts(example)  # Whatever must be compiled is, before the clock runs.
    (corpus / f"example{number}").write_bytes(example)
inputs = [str(corpus)] if all(flag.startswith("-") for flag in flags) else []


@atheris.instrument_func
def run(data):
    target.accepts(data)


atheris.Setup([sys.argv[0], "-timeout=10", f"-artifact_prefix={corpus}-", *flags, *inputs], run)
atheris.Fuzz()
