"""Completes missing facts with an embedding model, and prints named predictions.

python examples/run_completion.py [--data ICEWS14] [--model ttemp]
"""

import argparse

import tgkg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="baseball", help="a benchmark's name, a folder or a table")
    parser.add_argument("--model", default="terdy")
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()

    data = tgkg.load_dataset(args.data, task="complete")
    run = tgkg.train(data, model=args.model, **({"epochs": args.epochs} if args.epochs else {}))
    results = run.metrics
    print(results["protocol"])
    print(f"test MRR: {args.model} {results['test']['mrr']:.3f}, recurrence {results['baseline']['mrr']:.3f}")

    held_out = data.named(data.part("test").row[-1])
    subject, relation, answer, time = (held_out[part] for part in ("subject", "relation", "object", "time"))
    questions = {
        "At its date": {"time": time},
        "At any time": {},
        "When did it hold?": {"object": answer},
    }
    print(f"\nA held-out fact: {subject} | {relation} | {answer} ({time})")
    for title, given in questions.items():
        print(f"\n{title}\n{run.predict(subject, relation, top=3, **given).to_string(index=False)}")


if __name__ == "__main__":
    main()
