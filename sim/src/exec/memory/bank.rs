//! One memory's contents, which cost the host nothing until they are touched.
//!
//! A memory is cut into extents, each contiguous on the host: one for each symbol, and aligned
//! blocks in between. Inputs and constants stay shared with their owner until they are written.

use std::mem;
use std::ops::Range;

use bytes::Bytes;
use memmap2::MmapMut;
use tensim_isa::{DType, Descriptor};

use crate::exec::Cause;
use crate::exec::view::{Layout, advance};

#[derive(Default)]
pub enum Data {
    /// All zeros.
    #[default]
    Untouched,
    Shared(Bytes),
    /// An anonymous mapping, so that only the pages in use take memory.
    Owned(MmapMut),
}

pub struct Extent {
    pub range: Range<usize>,
    pub data: Data,
}

impl Extent {
    /// Gives the extent bytes to read, or bytes of its own to write.
    pub fn prepare(&mut self, write: bool) -> Result<(), Cause> {
        let old: &[u8] = match &self.data {
            Data::Untouched => &[],
            Data::Shared(bytes) if write => bytes,
            _ => return Ok(()),
        };
        let len = self.range.len();
        let mut new = MmapMut::map_anon(len).map_err(|_| Cause::HostMemory(len))?;
        // Page faults would otherwise cost more than filling a large tensor. It is only a hint.
        #[cfg(target_os = "linux")]
        let _ = new.advise(memmap2::Advice::HugePage);
        new[..old.len()].copy_from_slice(old);
        self.data = Data::Owned(new);
        Ok(())
    }

    /// Empty until the extent is prepared.
    pub fn bytes(&self) -> &[u8] {
        self.data.bytes()
    }

    pub fn take(&mut self) -> Result<Bytes, Cause> {
        self.prepare(false)?;
        Ok(match mem::take(&mut self.data) {
            Data::Untouched => Bytes::new(),
            Data::Shared(bytes) => bytes,
            Data::Owned(bytes) => Bytes::from_owner(bytes),
        })
    }
}

impl Data {
    /// Empty if it is untouched.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::Untouched => &[],
            Self::Shared(bytes) => bytes,
            Self::Owned(bytes) => bytes,
        }
    }

    /// Empty until the extent is prepared for writing.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        match self {
            Self::Owned(bytes) => bytes,
            _ => &mut [],
        }
    }
}

/// Receives a part of a tensor that lies in one extent: its layout there, and in a packed copy.
type Visit<'a> = dyn FnMut(&mut Extent, &Layout, &Layout) -> Result<(), Cause> + 'a;

pub struct Bank {
    size: usize,
    block: usize,
    /// In order of address. Blocks appear when they are first asked for.
    extents: Vec<Extent>,
}

impl Bank {
    pub fn new(size: usize, block: usize) -> Self {
        Self { size, block, extents: Vec::new() }
    }

    /// The range must be free.
    pub fn insert(&mut self, extent: Extent) {
        self.extents.insert(self.position(extent.range.start), extent);
    }

    /// Of the first extent that ends after `address`.
    fn position(&self, address: usize) -> usize {
        self.extents.partition_point(|extent| extent.range.end <= address)
    }

    /// The extent that holds `address`, which [`Bank::open`] has been asked for.
    pub fn opened(&self, address: usize) -> &Extent {
        &self.extents[self.position(address)]
    }

    /// The extent that holds `address`, which is within the memory.
    pub fn open(&mut self, address: usize) -> &mut Extent {
        let position = self.position(address);
        let next = self.extents.get(position).map_or(self.size, |next| next.range.start);
        if next > address {
            let previous = self.extents[..position].last().map_or(0, |extent| extent.range.end);
            let block = address - address % self.block;
            let range = block.max(previous)..next.min(block + self.block);
            self.extents.insert(position, Extent { range, data: Data::Untouched });
        }
        &mut self.extents[position]
    }

    /// Makes one extent of those that `span` lies in. It lies within a symbol or outside them all.
    pub fn join(&mut self, span: &Range<usize>) -> Result<(), Cause> {
        let range = self.open(span.start).range.start..self.open(span.end - 1).range.end;
        let parts = self.position(span.start)..self.position(span.end - 1) + 1;
        if parts.len() > 1 {
            let mut joined = Extent { range, data: Data::Untouched };
            joined.prepare(true)?;
            for part in &self.extents[parts.clone()] {
                let (at, bytes) = (part.range.start - joined.range.start, part.bytes());
                joined.data.bytes_mut()[at..at + bytes.len()].copy_from_slice(bytes);
            }
            self.extents.splice(parts, [joined]);
        }
        Ok(())
    }

    /// Prepares the extent that holds all of `span`, and says whether there is one.
    pub fn prepare(&mut self, span: &Range<usize>, write: bool) -> Result<bool, Cause> {
        let extent = self.open(span.start);
        if span.end > extent.range.end {
            return Ok(false);
        }
        extent.prepare(write).map(|()| true)
    }

    /// Halves `tensor`, and its `packed` copy alike, until each part lies in one extent.
    pub fn visit(
        &mut self,
        tensor: &Descriptor,
        packed: &Layout,
        visit: &mut Visit<'_>,
    ) -> Result<(), Cause> {
        let extent = self.open(tensor.span().start as usize);
        if tensor.span().end as usize <= extent.range.end {
            return visit(extent, &Layout::new(tensor, extent.range.start), packed);
        }
        let dims =
            (0..packed.shape.len()).filter(|&dim| packed.shape[dim] > 1 && packed.steps[dim] != 0);
        let Some(dim) = dims.max_by_key(|&dim| tensor.strides[dim].unsigned_abs()) else {
            // One element lies across two extents, so its bytes go separately.
            let size = tensor.dtype.bytes_for(1);
            let bytes = Descriptor::dense(tensor.memory, tensor.address, DType::U8, &[size]);
            return self.visit(
                &bytes,
                &Layout { offset: packed.offset, ..Layout::new(&bytes, 0) },
                visit,
            );
        };
        let half = packed.shape[dim] / 2;
        for (first, len) in [(0, half), (half, packed.shape[dim] - half)] {
            let (mut tensor, mut packed) = (tensor.clone(), packed.clone());
            let step = tensor.strides[dim] as isize * packed.size() as isize;
            tensor.address = advance(tensor.address as usize, first, step) as u64;
            packed.offset = advance(packed.offset, first, packed.steps[dim]);
            (tensor.shape[dim], packed.shape[dim]) = (len as u64, len);
            self.visit(&tensor, &packed, visit)?;
        }
        Ok(())
    }
}
