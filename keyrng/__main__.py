"""`python -m keyrng`."""

from keyrng.cli import main

if __name__ == "__main__":
    main()
