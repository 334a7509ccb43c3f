"""The entry point of `python -m streamart.cli`."""

from streamart.cli import main

if __name__ == "__main__":
    main()
