//! Files of tensors as outputs.

use std::path::Path;

use tensim_isa::{DType, Tensor};
use tensim_library::Result;
use tensim_library::tensor::{Encode, encoder};

use crate::{Contents, Destination};

/// A file that tensors will be written to.
pub struct TensorWriter {
    pub destination: Destination,
    encode: Encode,
}

impl TensorWriter {
    pub fn new(path: &Path) -> Result<Self> {
        let encode = encoder(path)?;
        Ok(Self { destination: Destination::of(Contents::Tensors, path)?, encode })
    }

    pub fn holds_several(&self) -> bool {
        self.check(["a", "b"].into_iter()).is_ok()
    }

    /// Finds out early whether the format can hold tensors with these names.
    pub fn check<'a>(&self, names: impl Iterator<Item = &'a str>) -> Result<()> {
        let sample = Tensor::new(DType::U8, vec![], vec![0]).expect("a u8 is one byte");
        let samples: Vec<_> = names.map(|name| (name, &sample)).collect();
        (self.encode)(&samples).map(drop).map_err(|cause| self.destination.error(cause))
    }

    pub fn write(&self, tensors: &[(&str, &Tensor)]) -> Result<()> {
        let bytes = (self.encode)(tensors).map_err(|cause| self.destination.error(cause))?;
        self.destination.write(bytes)
    }
}
