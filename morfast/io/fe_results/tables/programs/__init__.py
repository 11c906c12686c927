"""What is particular to the exports of each FE program. Each module turns them into ordinary result tables."""
