"""Rerun each example, print its claims beside the paper's, and save its plot."""

import argparse
from pathlib import Path

from . import kernel, mlp, online, separation

EXAMPLES = {
    "dbn-I-1": kernel.poisson,
    "dbn-I-2": kernel.cubed_poisson,
    "dbn-II": online.random_mean,
    "dbn-section-7": online.random_system,
    "mlp-1": mlp.simple_laws,
    "mlp-2": mlp.mixture,
    "mlp-3": separation.sine_and_noise,
}
VERDICTS = {True: "reproduces", False: "DOES NOT REPRODUCE", None: "cannot be checked"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("plots"), help="folder for the plots")
    parser.add_argument("--only", choices=EXAMPLES, help="run one example")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    failed = []
    for name in [arguments.only] if arguments.only else EXAMPLES:
        example, path = EXAMPLES[name](), arguments.out / f"{name}.png"
        example.figure.suptitle(example.title)
        example.figure.savefig(path, dpi=110)
        print(f"\n{example.title}  ({path})")
        for claim in example.claims:
            print(f"  {claim.subject}: {VERDICTS[claim.holds]}")
            print(f"    paper:  {claim.paper}\n    Densio: {claim.measured}")
            if claim.holds is not None and not claim.holds:
                failed.append(f"{name}: {claim.subject}")
    print("\nClaims that do not reproduce:", *(failed or ["none"]), sep="\n  ")


if __name__ == "__main__":
    main()
