"""What is recorded of each release, and how it is compared. See tests/README.md."""
