use super::*;
use crate::array::{Item, Op, Role};

const CONV: &str = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides";

/// The inputs and outputs, then each diagnostic with its line.
fn read(text: &str) -> Vec<String> {
    let mut sources = Sources::default();
    let file = sources.add("net.csv", text);
    let (program, diagnostics) =
        parse(&sources, file).unwrap_or_else(|errors| (Program::default(), errors));
    let arrays = program.arrays.values().filter(|array| array.role != Role::Temporary);
    let diagnostics = diagnostics.iter().map(|diagnostic| {
        let line = diagnostic.labels.first().map(|(span, _)| sources.get(file).line_at(span.start));
        format!("{}: {}", line.unwrap_or(0), diagnostic.message)
    });
    arrays.map(|array| format!("{} {:?}", array.name, array.shape)).chain(diagnostics).collect()
}

#[test]
fn the_output_size_rounds_up_by_padding_below_and_to_the_right() {
    let mut sources = Sources::default();
    let file = sources.add("net.csv", &format!("{CONV}\nc, 8, 9, 3, 3, 2, 4, 2,"));
    let (program, _) = parse(&sources, file).unwrap();
    let Item::Statement(statement) = &program.body[0] else { panic!("a loop") };
    let Op::Conv { window, product, .. } = &statement.op else { panic!("{:?}", statement.op) };
    assert_eq!((window.before, window.after), ([0, 0], [1, 0]));
    assert_eq!(statement.dst.shape[..], [1, 4, 4, 4]);
    assert!(product.as_written);
}

#[test]
fn depthwise_layers_and_batches_multiply_the_work() {
    assert_eq!(
        read(&format!("{CONV}, Batch Size\nDP1, 5, 5, 3, 3, 4, 2, 1, 3")),
        ["DP1.ifmap [3, 4, 5, 5]", "DP1.filter [8, 1, 3, 3]", "DP1.ofmap [3, 8, 3, 3]"]
    );
    assert_eq!(
        read("L,M,N,K,batch\ng,2,3,4,5"),
        ["g.ifmap [10, 4]", "g.filter [4, 3]", "g.ofmap [10, 3]"]
    );
}

#[test]
fn every_way_to_save_a_table_reads_alike() {
    let expected = ["c.ifmap [1, 2, 8, 9]", "c.filter [4, 2, 3, 1]", "c.ofmap [1, 4, 6, 9]"];
    let plain = format!("{CONV},\nc, 8, 9, 3, 1, 2, 4, 1,\n");
    for text in [
        plain.clone(),
        plain.replace(',', ";"),
        plain.replace(',', "\t"),
        plain.replace(' ', "\u{a0}").replace('\n', "\r\n"),
        plain.replace(CONV, &CONV.to_uppercase()),
        plain.replace("IFMAP Height", "IFMAP Width"),
        plain.replace(CONV, "name,H,W,R,S,C,K,U"),
        plain.replace("c, 8, 9,", "\"c\",\"8\", \"9.0\","),
        plain.replace("1,\n", "1,#dw, 3\n"),
        plain.replace("1,\n", "1 # stride\n# sizes: 1, 2, 3 \u{fffd}"),
        format!("# {plain}"),
        format!("#,{}", plain.replacen('\n', "\n1,", 1)),
        format!(",{}", plain.replacen('\n', "\n0,", 1)),
        format!("{CONV},Groups,Padding,Notes,OFMAP Height,MACs\nc,8,9,3,1,2,4,1,1,0,Conv,6,1296"),
        format!("{CONV},Cycles per batch,Batch index,Stride W note\nc,8,9,3,1,2,4,1,300,2,2"),
        format!("No.,{CONV},Dilation,Padding\n7,c,8,9,3,1,2,4,1,\"(1, 1)\",0.0"),
        plain.replace("\nc", "\n,,,\n\nResNet 18,\nc"),
        format!("\u{feff}My network, 2nd try\n\n{plain}"),
        format!("{CONV}\n{plain}"),
        format!("sep=;\n{}", plain.replace(',', ";")),
        format!(",{}", plain.replace('\n', "\n,")),
    ] {
        assert_eq!(read(&text), expected, "{text}");
    }
}

#[test]
fn repeated_names_are_numbered() {
    let arrays = read("L,M,N,K\na,1,1,1\na#2,1,1,1\na,1,1,1");
    let names: Vec<_> = arrays.iter().step_by(3).collect();
    assert_eq!(names, ["a.ifmap [1, 1]", "a#2.ifmap [1, 1]", "a#3.ifmap [1, 1]"]);
}

#[test]
fn what_is_not_modelled_is_named_once() {
    let messages = read("L,M,N,K,Sparsity\na,1,1,1,1:1\nb,1,1,1,dense,last\nc,1,1,1,-,end");
    assert_eq!(messages[9..], ["3: column 6 is ignored"]);
}

#[test]
fn a_sparsity_is_read_as_spreadsheets_save_it_and_never_guessed() {
    let layer = |heading: &str, cell: &str| read(&format!("L,M,N,K,{heading}\na,1,1,8,{cell}"));
    let sparse = layer("Sparsity", "2:4");
    assert!(sparse.contains(&"a.filter [4, 1]".into()), "{sparse:?}");
    for cell in ["2:04", "02:04:00", "2:04 AM", "2:04:00 AM"] {
        assert_eq!(layer("Sparsity", cell), sparse, "{cell}");
    }
    assert_eq!(layer("", "2:4"), sparse);
    assert_eq!(layer("Sparsity", "0.5"), ["2: `0.5` is no sparsity of the form N:M"]);
    assert_eq!(layer("Slot", "2:30"), ["2: `2:30` under `slot` may be a sparsity"]);
}

#[test]
fn reordered_columns_are_read_by_heading() {
    let lines = read("L,M,K,N\ng,2,3,4");
    assert_eq!(lines[1], "g.filter [3, 4]");
    assert!(lines[3].starts_with("1: the columns are read by their headings"));
    for header in ["name,C,K,W,H,R,S,stride", "name,in_channels,out_channels,w,h,kH,kW,stride"] {
        let lines = read(&format!("{header}\nc,2,4,9,8,3,1,1"));
        assert_eq!(lines[..2], ["c.ifmap [1, 2, 8, 9]", "c.filter [4, 2, 3, 1]"]);
    }
}

#[test]
fn broken_rows_are_refused_at_their_lines() {
    for (rows, expected) in [
        ("\n# remark\nc, 1, B, 1, 1, 4, 4, 1", "4: the input width must be a whole number"),
        ("c, H, W, R, S, C, K, U", "2: the input height must be a whole number"),
        ("c, 1, 1, 1, ,1 2, 2, 1", "2: the filter width is missing"),
        ("c, 4, 4, 1, 1, 1, 1, 0", "2: the stride must be"),
        ("c, 4, 4, 1, 1, 1.000, 1, 1", "2: the number of channels is ambiguous"),
        ("c; 4; 4; 1; 1; 1; 1; 1", "2: the input height is missing"),
        ("c, 2, 4, 3, 3, 1, 1, 1", "2: the 3 × 3 filter is larger than the 2 × 4 input"),
        ("c, 4000000000, 4000000000, 1, 1, 9, 9, 1", "2: the layer has over 2^48"),
        ("", "0: net.csv lists no layers"),
    ] {
        refuses(&format!("{CONV}\n{rows}"), expected);
    }
    assert_eq!(read("a,1,2,3\nb,1,2,3"), ["1: this layer has no header above it"]);
}

/// Checks that a file has one error, and how that starts.
#[track_caller]
fn refuses(text: &str, expected: &str) {
    let errors = read(text);
    assert!(errors.len() == 1 && errors[0].starts_with(expected), "{text}\n{errors:?}");
}

#[test]
fn a_row_with_all_its_sizes_is_never_dropped() {
    for (row, expected) in [
        ("L0,#REF!,64,64", "2: the M must be a whole number from 1 to 4294967295, not `#REF!`"),
        ("L0,64,64,####", "2: the K must be"),
        ("L0,64,64,64,#N/A", "2: the batch size must be"),
        ("#1,64,64,64", "2: this row starts with `#`"),
        ("# L0, 64, 64, 64 # slow", "2: this row starts with `#`"),
        ("#REF!,#REF!,#REF!,#REF!", "2: `#REF!` stands where a layer may have been"),
        ("#N/A,64,64,", "2: `#N/A` stands where"),
        (",#REF!,,", "2: `#REF!` stands where"),
        (",64,,", "2: the N is missing"),
        ("L0,64,64,64,1,\"open", "2: this cell's quote is not closed"),
        ("L\u{fffd},64,64,64", "2: this cell holds bytes that are not UTF-8"),
    ] {
        refuses(&format!("Layer,M,N,K,Batch\n{row}\nL1,64,64,64"), expected);
    }
    refuses(&format!("{CONV}\nlayer1{}", ",#REF!".repeat(7)), "2: the input height must be");
    refuses(&format!("{CONV}\nlayer{}", ",n/a".repeat(7)), "2: the input height must be");
}

#[test]
fn totals_are_no_layers() {
    let layers = "Layer,M,N,K\nfc1,64,64,64\nfc2,32,64,64\n";
    for row in
        ["Total,96,128,128", "Grand total:,1,2,3", ",96,128,128", "SUM,96,128,128", "Mean,48,64,64"]
    {
        refuses(&format!("{layers}{row}"), "4: this row sums up the others");
    }
    for row in ["Network,96,128,128", "GrandTotal2,96,128,128", "Sum,96,128,64", "Tot.,96,128,1"] {
        refuses(&format!("{layers}{row}"), "4: this row sums up the others");
    }
    for row in ["Max,64,64,64", "min,32,64,64"] {
        refuses(&format!("{layers}{row}"), "4: this row sums up the others");
    }
    assert_eq!(read("Layer,M,N,K\nsmall,1,1,1\nmedium,2,2,2\nlarge,3,3,3").len(), 9);
    refuses(&format!("{layers}fc3,4,2,2\nRazem,100,130,130"), "5: this row sums up");
    for row in ["fc3,96,128,128", "sum,1,2,3", "total_proj,1,2,3"] {
        assert_eq!(read(&format!("{layers}{row}")).len(), 9, "{row}");
    }
}

#[test]
fn each_axis_may_have_its_own_stride() {
    for (headings, strides) in [("Stride H, Stride W", "1,2"), ("stride_x,stride_y", "2,1")] {
        let text = format!("{}\nc,9,9,3,3,1,5,{strides}", CONV.replace("Strides", headings));
        assert!(read(&text).contains(&"c.ofmap [1, 5, 7, 4]".into()), "{text}");
    }
}

#[test]
fn a_column_that_may_change_the_work_is_refused() {
    for (heading, cell, expected) in [
        ("Groups", "2", "a topology cannot model `groups` of `2`"),
        ("Padding", "same", "a topology cannot model `padding`"),
        ("Dilation", "\"(1, 2)\"", "a topology cannot model"),
        ("No. of groups", "2", "a topology cannot model"),
        ("Time per batch", "2", "cannot tell what"),
        ("Dilation W", "2", "a topology cannot model"),
        ("Repeats", "#REF!", "a topology cannot model"),
        ("Type", "depthwise", "a topology cannot model"),
        ("Experts", "8", "cannot tell what `experts` of `8` does"),
        ("OFMAP Width", "9", "`ofmap width` is 9, but the layer's sizes give 7"),
        ("", "2", "`2` lies in column 9, which has no heading"),
    ] {
        refuses(&format!("{CONV},{heading}\nc,9,9,3,3,2,4,1,{cell}"), &format!("2: {expected}"));
    }
    refuses("Op,Count,M,N,K\nfc,12,1,2,3", "2: a topology cannot model `count` of `12`");
    refuses("B,M,N,K\n12,1,2,3", "2: cannot tell what `b` of `12` does");
    let shuffled = "name,Channels,N,Height,Width,R,S,Stride\nc,2,4,9,9,3,3,1";
    refuses(shuffled, "1: `Channels` heads the column where SCALE-Sim has the input height");
}

#[test]
fn a_comma_in_a_size_needs_quotes() {
    for row in ["g,\"1,024\",2,3", "g, \"1,024\", 2, 3", "g,1.024E+03,2,3"] {
        assert_eq!(read(&format!("L,M,N,K\n{row}"))[0], "g.ifmap [1024, 3]");
    }
    refuses("L,M,N,K\ng,1.02E+03,2,3", "2: the M may have been rounded");
    refuses("L,M,N,K\ng,1,280,2,3", "2: `3` lies in column 5");
    refuses("L,M,N,K,Notes\ng,1,024,2,3", "2: `024` looks like the end of a size");
}

#[test]
fn a_sparse_filter_holds_the_terms_that_it_keeps() {
    let filters =
        |text: &str| Vec::from_iter(read(text).into_iter().filter(|it| !it.contains("map")));
    assert_eq!(filters("L,M,N,K,\na,3,5,18,3:4,"), ["a.filter [14, 5]", "a.filter.index [14]"]);
    // Groups of four fit the first layer's channels, and run across the second's taps.
    let layers =
        format!("{CONV} Sparsity\na, 5, 5, 3, 3, 8, 6, 1, 2:4\nb, 5, 5, 3, 3, 2, 6, 1, 2:4");
    assert_eq!(filters(&layers)[..2], ["a.filter [6, 4, 3, 3]", "b.filter [6, 10, 1, 1]"]);
    assert_eq!(
        read("L,M,N,K,\na,3,5,16,5:4,"),
        ["2: 5:4 is no sparsity: N:M needs 1 ≤ N < M ≤ 256"]
    );
}
