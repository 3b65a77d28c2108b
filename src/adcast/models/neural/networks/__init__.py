"""One architecture in each module. E is (rows, fields, dim), and e is E flattened."""
