"""`python -m crowdtrace`, for where the library is only on the path."""

from crowdtrace.cli.main import main

if __name__ == "__main__":
    main()
