move.i64 r1, ROW
