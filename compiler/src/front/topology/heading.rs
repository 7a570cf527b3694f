//! What the heading of a column says about its cells.

/// The sizes of a convolution, by their places in SCALE-Sim's order. Each that is for the height
/// has the one for the width after it.
const INPUT: usize = 0;
const FILTER: usize = 2;
const CHANNELS: usize = 4;
const FILTERS: usize = 5;
pub const STRIDE: usize = 6;

/// Columns that would change the work: how a word of the heading starts, and the values that
/// change nothing.
const SETTINGS: [(&str, &str); 4] = [
    ("pad", "0 valid none no false"),
    ("group dilat repeat repetit count times instance copies head multipl", "1"),
    ("depthwise dw transpos deconv pool", "0 none no false"),
    ("precision dtype bit", "8 i8 int8"),
];

/// How the words start that make a layer other than a plain one of i8, in a column such as `Type`.
const VARIANTS: &str =
    "depthwise dw transpos deconv pool group dilat fp bf float f16 f32 int4 int16 int32";

/// The words that head remarks, labels, and figures that follow from the sizes.
const NOTES: &str = "note notes comment comments remark remarks description label name date id \
                     index idx mac macs gmacs ops flop flops mflops gflops params parameters \
                     cycles latency runtime energy utilization utilisation e2";

/// What a column is that holds neither the names nor a size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extra {
    /// It has no heading.
    Blank,
    Note,
    Sparsity,
    /// A convolution's output along an axis of `NCHW`.
    Output(usize),
    /// It is not modelled, so it may hold only these words.
    Setting(&'static str),
    Unknown,
}

pub fn names_variant(text: &str) -> bool {
    Heading::new(text).has_stem(VARIANTS)
}

/// A heading in lower case.
#[derive(Clone, Debug)]
pub struct Heading {
    pub text: String,
    words: Vec<String>,
}

impl Heading {
    pub fn new(written: &str) -> Self {
        let (mut spaced, mut previous) = (String::new(), ' ');
        for character in written.chars() {
            spaced.extend((previous.is_lowercase() && character.is_uppercase()).then_some(' '));
            spaced.extend(character.to_lowercase());
            previous = character;
        }
        let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let text = written.trim_start_matches('#').trim_start().to_lowercase();
        Self { text, words: words.map(String::from).collect() }
    }

    pub fn has(&self, part: &str) -> bool {
        self.text.contains(part)
    }

    /// Whether the heading, or a word of it, is one of `words`.
    pub fn has_word(&self, words: &str) -> bool {
        words.split(' ').any(|word| self.text == word || self.words.iter().any(|own| own == word))
    }

    fn has_stem(&self, stems: &str) -> bool {
        stems.split(' ').any(|stem| self.words.iter().any(|word| word.starts_with(stem)))
    }

    /// 0 for the height, and 1 for the width.
    fn axis(&self) -> Option<usize> {
        let is_qualified = self.words.len() > 1;
        let says = |name, words, letter| {
            self.has(name) || self.has_word(words) || is_qualified && self.has_word(letter)
        };
        let height = says("height", "h ih kh fh sh oh eh row rows vertical", "y");
        let width = says("width", "w iw kw fw sw ow ew col cols column columns horizontal", "x");
        (height != width).then_some(width.into())
    }

    fn is_of_output(&self) -> bool {
        self.has_stem("ofmap out") || self.has_word("oh ow eh ew cout")
    }

    pub fn is_batch(&self) -> bool {
        // Not a figure that is given for a batch, as in `Cycles per batch`.
        let is_figure = self.has_word(NOTES) || self.has_word("time throughput bytes");
        self.has("batch") && !self.has("norm") && !is_figure
    }

    /// The size of a convolution that this names beyond doubt.
    pub fn conv_size(&self) -> Option<usize> {
        let is_filter = self.has("filt") || self.has("kernel") || self.has_word("kh kw fh fw");
        match self.axis() {
            _ if self.has_stem("note pad dilat pool bit band group") => None,
            axis if self.has("stride") || self.has_word("sh sw") => {
                Some(STRIDE + axis.unwrap_or(0))
            }
            _ if self.is_of_output() => None,
            Some(axis) => Some(if is_filter { FILTER + axis } else { INPUT + axis }),
            None if self.has("chan") || self.has_word("c cin") => Some(CHANNELS),
            None if is_filter && self.has("num") || self.has_word("filters kernels") => {
                Some(FILTERS)
            }
            None => None,
        }
    }

    /// The size that this usually names, where no other heading does.
    pub fn usual_conv_size(&self) -> Option<usize> {
        match &*self.text {
            "r" => Some(FILTER),
            "s" => Some(FILTER + 1),
            "k" | "m" => Some(FILTERS),
            "u" => Some(STRIDE),
            _ => (self.extra() == Extra::Output(1)).then_some(FILTERS),
        }
    }

    pub fn extra(&self) -> Extra {
        let output = match self.axis() {
            Some(axis) => Some(2 + axis),
            None => (self.has("chan") || self.has_word("c cout")).then_some(1),
        };
        match (SETTINGS.iter().find(|(stems, _)| self.has_stem(stems)), output) {
            _ if self.text.is_empty() => Extra::Blank,
            _ if self.has("spars") => Extra::Sparsity,
            _ if self.has_word(NOTES) => Extra::Note,
            // Alone these number the rows, unlike in `No. of groups`.
            _ if ["no", "nr"].contains(&self.text.trim_end_matches('.')) => Extra::Note,
            (Some((_, harmless)), _) => Extra::Setting(harmless),
            (_, Some(axis)) if self.is_of_output() => Extra::Output(axis),
            _ => Extra::Unknown,
        }
    }
}
