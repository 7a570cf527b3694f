//! Attention's own kernel, in which the scores never leave the chip.
//!
//! | File | Says |
//! |---|---|
//! | `cluster` | what may share its layer |
//! | `problem` | what is asked, without the names of arrays |
//! | `feed` | how keys and values are loaded, and converted |
//! | `design` | what the search chooses: the units, the tiles, and so the buffers |
//! | `geometry` | which queries and keys each step takes |
//! | `kernel` | the loops; `steps` has what runs in them, made of `instructions` |
//! | `search` | which design is best, by a replay of its kernel |
//! | `rival` | whether plain statements would be better still |

mod cluster;
mod design;
mod feed;
mod geometry;
mod instructions;
mod kernel;
mod problem;
mod rival;
mod search;
mod steps;

pub use self::cluster::Gathered;
pub use self::design::Design;
pub use self::kernel::{Binding, Place, kernel};
pub use self::problem::Problem;
pub use self::rival::is_beaten;
pub use self::search::{Tiling, search};
