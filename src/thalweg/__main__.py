"""`python -m thalweg`."""

if __name__ == "__main__":
    from thalweg.cli import main

    main()
