"""``python -m tgkg``, as ``torchrun -m tgkg`` starts it."""

from tgkg.cli import main

if __name__ == "__main__":
    main()
