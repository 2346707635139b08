"""`python -m keyrng`."""

from keyrng._src.cli import main

if __name__ == "__main__":
    main()
