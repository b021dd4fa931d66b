"""Networks: their parameters, fields and conditional draws."""
