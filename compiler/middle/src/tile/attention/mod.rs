//! Attention's own kernel, in which the scores never leave the chip.
//!
//! | File | Says |
//! |---|---|
//! | `problem` | what is asked, without the names of arrays |
//! | `design` | what the search chooses: the units, the tiles, and so the buffers |
//! | `geometry` | which queries and keys each step takes |
//! | `kernel` | the loops, and `steps` the instructions in them |
//! | `search` | which design is best, by a replay of its kernel |

mod design;
mod geometry;
mod kernel;
mod problem;
mod search;
mod steps;

pub use self::design::Design;
pub use self::kernel::{Binding, Place, kernel};
pub use self::problem::Problem;
pub use self::search::{Tiling, is_feasible, search};
