"""Users' tables on one side, arrays of unit values on the other."""
