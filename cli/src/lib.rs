//! Compile tensor programs for an ML accelerator, and simulate them bit for bit and cycle by cycle.
