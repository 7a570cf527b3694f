//! Internal to tensim: the assembler and disassembler.
