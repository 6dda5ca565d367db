"""The exports that `--share` and `--ids-only` make."""
