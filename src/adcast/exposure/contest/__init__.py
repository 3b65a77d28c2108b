"""Tencent's 2019 contest: its test files, its submission and its score."""
