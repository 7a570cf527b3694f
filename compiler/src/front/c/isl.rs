//! A thin binding of isl, the integer set library, which is loaded when it is first needed.
//!
//! Each thread has one isl context. An argument taken by value is one that isl consumes. As in isl,
//! an operation that fails gives a null object, which every other operation passes on, so a failure
//! shows only when a truth, a number or a text is asked for.

#![expect(unsafe_code, reason = "this module is the foreign interface")]
#![expect(non_snake_case, reason = "functions keep the names that isl gives them")]

use std::ffi::{CStr, CString, c_char, c_int, c_ulong, c_void};
use std::sync::OnceLock;

use libloading::Library;
use tensim_diag::Diagnostic;

use super::Result;

const LIBRARIES: [&str; 3] =
    ["libisl.so.23", "libisl.23.dylib", "/opt/homebrew/lib/libisl.23.dylib"];

/// How much work one step may ask of isl, which is a few seconds' worth. isl counts it itself, so
/// what is refused does not depend on the host.
const MAX_OPERATIONS: c_ulong = 30_000_000;

/// `isl_error_quota`.
const QUOTA_ERROR: usize = 6;

/// Loads isl if need be, and renews this thread's allowance of work. All else here needs it first.
pub fn begin() -> Result<()> {
    library().as_ref().map_err(|cause| {
        Diagnostic::error(format!("reading C needs isl 0.23 or later, but {cause}"))
            .help("install the package libisl23 (Debian, Ubuntu) or isl (others)")
    })?;
    Context::reset_error(Context);
    Context::reset_operations(Context);
    Ok(())
}

fn library() -> &'static Result<Library, String> {
    static LIBRARY: OnceLock<Result<Library, String>> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        // SAFETY: loading isl runs no code that has requirements of its own.
        let library = LIBRARIES.iter().find_map(|name| unsafe { Library::new(*name) }.ok());
        let library = library.ok_or(format!("{} cannot be loaded", LIBRARIES[0]))?;
        // SAFETY: the symbol is only looked up.
        let lacks = |name: &&&str| unsafe { library.get::<*const c_void>(**name) }.is_err();
        match SYMBOLS.iter().find(lacks) {
            Some(name) => Err(format!("the one installed has no `{name}`")),
            None => Ok(library),
        }
    })
}

/// Calls an isl function with arguments that are raw already. Only for use in an `unsafe` block.
macro_rules! call {
    ($symbol:expr, ($($argument:expr),*) -> $raw:ty) => {{
        let library = library().as_ref().expect("`begin` has succeeded");
        let function = library.get::<unsafe extern "C" fn($(call!(@infer $argument)),*) -> $raw>($symbol);
        function.expect("its symbols were checked")($($argument),*)
    }};
    (@infer $argument:expr) => { _ };
}

/// How a value is passed to isl.
trait Argument {
    type Raw;
    fn raw(self) -> Self::Raw;
}

/// How a value comes back.
trait Returned {
    type Raw;
    /// # Safety
    /// `raw` is what an isl function that is declared to return `Self` has just returned.
    unsafe fn from_raw(raw: Self::Raw) -> Self;
}

/// This thread's context.
struct Context;

struct OwnedContext(*mut c_void);

impl Argument for Context {
    type Raw = *mut c_void;
    fn raw(self) -> *mut c_void {
        thread_local!(static CONTEXT: OwnedContext = OwnedContext::new());
        CONTEXT.with(|context| context.0)
    }
}

impl OwnedContext {
    fn new() -> Self {
        let options = [
            ("on_error", 1), // Continue, and print nothing.
            // Statements that need not share loops get their own, so each has a band to tile.
            ("schedule_serialize_sccs", 1),
            ("tile_scale_tile_loops", 1),
            ("tile_shift_point_loops", 0),
            ("ast_always_print_block", 1),
        ];
        // SAFETY: these are the signatures in isl's headers, and isl copies the string.
        unsafe {
            let context = call!("isl_ctx_alloc", () -> *mut c_void);
            call!("isl_ctx_set_max_operations", (context, MAX_OPERATIONS) -> ());
            call!("isl_options_set_ast_iterator_type", (context, c"long".as_ptr()) -> c_int);
            for (option, value) in options as [(_, c_int); _] {
                call!(&*format!("isl_options_set_{option}"), (context, value) -> c_int);
            }
            Self(context)
        }
    }
}

impl Drop for OwnedContext {
    fn drop(&mut self) {
        // SAFETY: objects cannot leave their thread, which is ending.
        unsafe { call!("isl_ctx_free", (self.0) -> ()) }
    }
}

impl Argument for usize {
    type Raw = c_int;
    fn raw(self) -> c_int {
        self as c_int
    }
}

impl Argument for &CString {
    type Raw = *const c_char;
    fn raw(self) -> *const c_char {
        self.as_ptr()
    }
}

impl Returned for () {
    type Raw = ();
    unsafe fn from_raw((): ()) {}
}

impl Returned for Result<usize> {
    type Raw = c_int;
    unsafe fn from_raw(raw: c_int) -> Self {
        usize::try_from(raw).map_err(|_| failure())
    }
}

impl Returned for Result<bool> {
    type Raw = c_int;
    unsafe fn from_raw(raw: c_int) -> Self {
        if raw < 0 { Err(failure()) } else { Ok(raw > 0) }
    }
}

impl Returned for Result<String> {
    type Raw = *mut c_char;
    unsafe fn from_raw(raw: *mut c_char) -> Self {
        unsafe extern "C" {
            fn free(memory: *mut c_void);
        }
        if raw.is_null() {
            return Err(failure());
        }
        // SAFETY: isl has given away a string from `malloc`.
        unsafe {
            let text = CStr::from_ptr(raw).to_string_lossy().into_owned();
            free(raw.cast());
            Ok(text)
        }
    }
}

fn failure() -> Diagnostic {
    // SAFETY: the message is null, or a string that lives as long as the library.
    let (error, message) = unsafe {
        let message = call!("isl_ctx_last_error_msg", (Context.raw()) -> *const c_char);
        let message = (!message.is_null()).then(|| CStr::from_ptr(message).to_string_lossy());
        (call!("isl_ctx_last_error", (Context.raw()) -> c_int), message)
    };
    let cause = message.filter(|_| error != QUOTA_ERROR.raw());
    let cause = cause.unwrap_or("it takes too many steps".into());
    Diagnostic::error(format!("isl cannot analyse the region: {cause}"))
        .help("split the region, or simplify its bounds and subscripts")
}

/// Declares types that own isl objects, and their functions by what follows the type's prefix.
macro_rules! objects {
    ($($(#[$doc:meta])* $object:ident = $prefix:literal $functions:tt)*) => {
        $(
            $(#[$doc])*
            pub struct $object(*mut c_void);

            impl Drop for $object {
                fn drop(&mut self) {
                    // SAFETY: the object is null or owned.
                    unsafe { call!(concat!($prefix, "_free"), (self.0) -> *mut c_void) };
                }
            }

            impl Clone for $object {
                fn clone(&self) -> Self {
                    // SAFETY: the object is null or owned, and the copy is owned in turn.
                    Self(unsafe { call!(concat!($prefix, "_copy"), (self.0) -> *mut c_void) })
                }
            }

            impl Argument for $object {
                type Raw = *mut c_void;
                fn raw(self) -> *mut c_void {
                    std::mem::ManuallyDrop::new(self).0
                }
            }

            impl Argument for &$object {
                type Raw = *mut c_void;
                fn raw(self) -> *mut c_void {
                    self.0
                }
            }

            impl Returned for $object {
                type Raw = *mut c_void;
                unsafe fn from_raw(raw: *mut c_void) -> Self {
                    Self(raw)
                }
            }
        )*
        functions! {
            Context = "isl_ctx" {
                fn reset_error(context: Context) -> ();
                fn reset_operations(context: Context) -> ();
            }
            $($object = $prefix $functions)*
        }
    };
}

macro_rules! functions {
    ($($object:ident = $prefix:literal {
        $($vis:vis fn $name:ident($($argument:ident: $ty:ty),*) -> $returned:ty;)*
    })*) => {
        const SYMBOLS: &[&str] = &[$($(concat!($prefix, "_", stringify!($name)),)*)*];
        $(impl $object {$(
            $vis fn $name($($argument: $ty),*) -> $returned {
                let symbol = concat!($prefix, "_", stringify!($name));
                // SAFETY: the declaration mirrors isl's header, ownership included.
                unsafe {
                    let raw = call!(symbol, ($($argument.raw()),*) -> <$returned as Returned>::Raw);
                    <$returned as Returned>::from_raw(raw)
                }
            }
        )*})*
    };
}

objects! {
    /// Tuples of integers, in any number of named spaces.
    Set = "isl_union_set" {
        fn read_from_str(context: Context, text: &CString) -> Set;
        pub fn intersect(self: Self, other: Set) -> Set;
        pub fn apply(self: Self, map: Map) -> Set;
        pub fn identity(self: Self) -> Map;
        pub fn is_empty(self: &Self) -> Result<bool>;
        pub fn is_subset(self: &Self, other: &Set) -> Result<bool>;
    }
    /// A relation between tuples.
    Map = "isl_union_map" {
        fn read_from_str(context: Context, text: &CString) -> Map;
        pub fn from_range(range: Set) -> Map;
        pub fn union(self: Self, other: Map) -> Map;
        pub fn intersect(self: Self, other: Map) -> Map;
        pub fn intersect_domain(self: Self, domain: Set) -> Map;
        pub fn reverse(self: Self) -> Map;
        pub fn apply_domain(self: Self, other: Map) -> Map;
        pub fn apply_range(self: Self, other: Map) -> Map;
        pub fn range(self: Self) -> Set;
        pub fn coalesce(self: Self) -> Map;
        pub fn is_empty(self: &Self) -> Result<bool>;
        pub fn is_subset(self: &Self, other: &Map) -> Result<bool>;
        pub fn to_str(self: &Self) -> Result<String>;
    }
    /// Tuples in one space.
    Polyhedron = "isl_set" {
        fn read_from_str(context: Context, text: &CString) -> Polyhedron;
        pub fn from_union_set(set: Set) -> Polyhedron;
        pub fn subtract(self: Self, other: Polyhedron) -> Polyhedron;
        pub fn gist(self: Self, context: Polyhedron) -> Polyhedron;
        pub fn coalesce(self: Self) -> Polyhedron;
        pub fn is_subset(self: &Self, other: &Polyhedron) -> Result<bool>;
        pub fn params(self: Self) -> Polyhedron;
        pub fn dim_min(self: Self, dimension: usize) -> Bound;
        pub fn dim_max(self: Self, dimension: usize) -> Bound;
        pub fn is_empty(self: &Self) -> Result<bool>;
    }
    /// A piecewise affine function of the parameters.
    Bound = "isl_pw_aff" {
        fn read_from_str(context: Context, text: &CString) -> Bound;
        pub fn add(self: Self, other: Bound) -> Bound;
        pub fn sub(self: Self, other: Bound) -> Bound;
    }
    /// A question about which accesses depend on which.
    Accesses = "isl_union_access_info" {
        pub fn from_sink(sink: Map) -> Accesses;
        pub fn set_must_source(self: Self, source: Map) -> Accesses;
        pub fn set_may_source(self: Self, source: Map) -> Accesses;
        pub fn set_schedule_map(self: Self, order: Map) -> Accesses;
        pub fn compute_flow(self: Self) -> Flow;
    }
    Flow = "isl_union_flow" {
        pub fn get_may_dependence(self: &Self) -> Map;
        pub fn get_may_no_source(self: &Self) -> Map;
    }
    Constraints = "isl_schedule_constraints" {
        pub fn on_domain(domain: Set) -> Constraints;
        pub fn set_validity(self: Self, dependences: Map) -> Constraints;
        pub fn set_proximity(self: Self, dependences: Map) -> Constraints;
        pub fn compute_schedule(self: Self) -> Schedule;
    }
    Schedule = "isl_schedule" {
        pub fn from_domain(domain: Set) -> Schedule;
        pub fn get_root(self: &Self) -> Node;
    }
    /// A place in a schedule tree. Changing it changes the tree that it is in.
    Node = "isl_schedule_node" {
        pub fn from_extension(extension: Map) -> Node;
        fn get_type(self: &Self) -> Result<usize>;
        pub fn n_children(self: &Self) -> Result<usize>;
        pub fn child(self: Self, index: usize) -> Node;
        pub fn parent(self: Self) -> Node;
        pub fn root(self: Self) -> Node;
        pub fn delete(self: Self) -> Node;
        pub fn insert_partial_schedule(self: Self, members: Members) -> Node;
        pub fn graft_before(self: Self, graft: Node) -> Node;
        pub fn graft_after(self: Self, graft: Node) -> Node;
        pub fn get_schedule(self: &Self) -> Schedule;
        pub fn get_schedule_depth(self: &Self) -> Result<usize>;
        pub fn get_prefix_schedule_union_map(self: &Self) -> Map;
        pub fn filter_get_filter(self: &Self) -> Set;
        pub fn band_n_member(self: &Self) -> Result<usize>;
        pub fn band_get_permutable(self: &Self) -> Result<bool>;
        pub fn band_set_permutable(self: Self, permutable: usize) -> Node;
        pub fn band_get_partial_schedule(self: &Self) -> Members;
        pub fn band_tile(self: Self, sizes: Sizes) -> Node;
        pub fn to_str(self: &Self) -> Result<String>;
    }
    /// The loops of a band.
    Members = "isl_multi_union_pw_aff" {
        pub fn from_union_map(times: Map) -> Members;
        pub fn get_union_pw_aff(self: &Self, index: usize) -> Member;
        pub fn set_union_pw_aff(self: Self, index: usize, member: Member) -> Members;
    }
    Member = "isl_union_pw_aff" {}
    Sizes = "isl_multi_val" {
        fn read_from_str(context: Context, text: &CString) -> Sizes;
    }
    /// The generator of C.
    Generator = "isl_ast_build" {
        pub fn from_context(parameters: Polyhedron) -> Generator;
        pub fn node_from_schedule(self: &Self, schedule: Schedule) -> Code;
        pub fn expr_from_set(self: &Self, set: Polyhedron) -> Expression;
        pub fn expr_from_pw_aff(self: &Self, bound: Bound) -> Expression;
    }
    Code = "isl_ast_node" {
        pub fn to_C_str(self: &Self) -> Result<String>;
    }
    Expression = "isl_ast_expr" {
        pub fn to_C_str(self: &Self) -> Result<String>;
    }
}

macro_rules! parse {
    ($($object:ident)*) => {$(
        impl $object {
            pub fn parse(text: &str) -> Self {
                Self::read_from_str(Context, &CString::new(text).unwrap_or_default())
            }
        }
    )*};
}

parse!(Set Map Polyhedron Bound Sizes);

/// The kinds of [`Node`] that matter here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Band,
    Filter,
    Leaf,
    Other,
}

impl Node {
    pub fn kind(&self) -> Result<NodeKind> {
        Ok(match self.get_type()? {
            0 => NodeKind::Band,
            5 => NodeKind::Filter,
            6 => NodeKind::Leaf,
            _ => NodeKind::Other,
        })
    }
}

impl Map {
    /// Whether the two relations have a pair in common.
    pub fn meets(&self, other: Map) -> Result<bool> {
        Ok(!self.clone().intersect(other).is_empty()?)
    }
}
