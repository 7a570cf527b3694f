//! The machine's memories and units, as instructions name them.

keywords! {
    pub enum Memory {
        Dram = "dram",
        /// Inputs.
        NBin = "nbin",
        /// Weights.
        Sb = "sb",
        /// Accumulators and results.
        NBout = "nbout",
    }
}

impl Memory {
    pub const SCRATCHPADS: [Self; 3] = [Self::NBin, Self::Sb, Self::NBout];
    /// The scratchpads that the vector unit reaches.
    pub const VECTOR: [Self; 2] = [Self::NBin, Self::NBout];
}

keywords! {
    /// A unit with its own queue of tensor instructions.
    pub enum Unit {
        Load = "load",
        Store = "store",
        Matrix = "matrix",
        Vector = "vector",
        Convert = "convert",
    }
}
