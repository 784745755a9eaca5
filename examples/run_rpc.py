"""Trains RPC, compares it with the recurrence baseline, and prints named forecasts.

python examples/run_rpc.py                    # the bundled sample, on a CPU
python examples/run_rpc.py --data ICEWS14s    # a benchmark, best on a GPU
"""

import argparse

import tgkg

QUESTIONS = {
    "baseball": [
        {"subject": "Aaron Judge", "relation": "won"},
        {"subject": "Shohei Ohtani", "relation": "was an All-Star for"},
        {"relation": "managed", "object": "Los Angeles Dodgers"},
    ],
    "ICEWS14s": [
        {"subject": "China", "relation": "Make a visit"},
        {"subject": "Barack Obama", "relation": "Consult"},
        {"relation": "Criticize or denounce", "object": "North Korea"},
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", default="baseball", help="the sample, or a forecasting benchmark")
    parser.add_argument("--epochs", type=int, help="by default, the preset's")
    arguments = parser.parse_args()

    data = tgkg.load_dataset(arguments.data, task="forecast")
    settings = {} if arguments.epochs is None else {"epochs": arguments.epochs}
    run = tgkg.train(data, model="rpc", **settings)

    columns = ("mrr", "hits@1", "hits@3", "hits@10")
    print(f"\n{'':<18}", *(f"{column:>7}" for column in columns))
    for label, part in (
        ("RPC, validation", "valid"),
        ("RPC, test", "test"),
        ("Recurrence, test", "baseline"),
    ):
        print(f"{label:<18}", *(f"{run.metrics[part][column]:7.3f}" for column in columns))

    latest = data.named(data.facts.time.argmax())
    about_latest = [{"subject": latest["subject"], "relation": latest["relation"]}]
    for question in QUESTIONS.get(data.name, about_latest):
        answers = run.predict(**question, top=3)
        asked = " | ".join(question.get(part, "?") for part in ("subject", "relation", "object"))
        print(f"\n{asked} | {answers['time'][0]}")
        for answer in answers.itertuples():
            print(
                f"  {answer.probability:6.1%}  {answer.object if 'subject' in question else answer.subject}"
            )


if __name__ == "__main__":
    main()
