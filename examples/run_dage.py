"""Trains DAGE, then forecasts one query and prints the paths behind each answer.

python examples/run_dage.py                     # the bundled sample, on a CPU
python examples/run_dage.py ICEWS14s --subject China --relation "Make a visit"
"""

import argparse

import tgkg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", nargs="?", default="baseball")
    parser.add_argument("--epochs", type=int, help="by default, the preset's")
    parser.add_argument("--subject", help="by default, that of the latest fact")
    parser.add_argument("--relation", help="by default, that of the latest fact")
    arguments = parser.parse_args()

    data = tgkg.load_dataset(arguments.dataset, task="forecast")
    settings = {} if arguments.epochs is None else {"epochs": arguments.epochs}
    run = tgkg.train(data, model="dage", **settings)
    metrics = run.evaluate()
    print(f"Windows by layer: {run.model.windows}")
    print(f"Test MRR {metrics['test']['mrr']:.3f}; recurrence has {metrics['baseline']['mrr']:.3f}")

    latest = data.named(data.facts.time.argmax())
    subject, relation = arguments.subject or latest["subject"], arguments.relation or latest["relation"]
    for answer in run.predict(subject=subject, relation=relation, top=3, explain=True).itertuples():
        print(f"\n{subject} {relation} {answer.object} ({answer.time}): {answer.probability:.1%}")
        for path in answer.evidence:
            facts = ("{subject} {relation} {object} ({time})".format(**fact) for fact in path["facts"])
            print(f"  {path['weight']:.2f}  {'; '.join(facts)}")


if __name__ == "__main__":
    main()
