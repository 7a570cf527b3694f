//! The pages in a browser.

use super::browser::Browser;
use super::{HOSTILE, TILE, layers};
use crate::{DENSE, Folder};

const PRODUCT: &str = "\
param scale = 1
input  x: f32[64, 96]
input  w: f32[96, 64]
output y: f32[64, 64]
y = matmul(x * scale, w)
";

/// Where the timeline takes the mouse.
const TIMELINE: &str = "#timeline .nsewdrag";

fn open(folder: &Folder, command: &str) -> Browser {
    folder.exits(0, &format!("{command} --html page.html"));
    Browser::open(&folder.path("page.html"))
}

/// Nothing failed, nothing was fetched, and no name became an element.
#[track_caller]
fn assert_clean(mut page: Browser) {
    assert_eq!(page.texts("img, a[href], svg a"), [""; 0]);
    assert!(!page.texts("header, main").concat().contains("NaN"));
    assert!(page.complaints.is_empty(), "{:#?}", page.complaints);
}

#[test]
#[ignore = "needs Chromium"]
fn layers_are_added_up() {
    let layer = |name, kind| format!(".layer \"{name}\", kind = {kind}\nmove.i64 r1, 1\n");
    let layers = [layer("h.0.a", "copy"), layer("h.0.b", "pool"), layer("h.1.a", "copy")];
    let folder = Folder::with(&[("model.tasm", &layers.concat())]);
    let mut page = open(&folder, "run model.tasm");
    assert_eq!(page.texts("#blocks td:nth-child(-n+2)"), ["h.0", "2", "h.1", "1"]);
    assert_eq!(page.texts("#kinds td:nth-child(-n+2)"), ["copy", "2", "pool", "1"]);
    assert!(page.texts("#layers th").concat().contains("utilisation"));
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn each_core_has_its_row_and_its_timeline() {
    let text =
        "core.id r1\nbranch r1, meet\ntensor.f32 t0, nbin[0], (6400)\nfill t0, 0\nmeet: barrier\n";
    let folder = Folder::with(&[("two.tasm", text)]);
    let mut page = open(&folder, "run two.tasm --set cores=2");
    assert_eq!(page.texts("#cores td:first-child"), ["core 0", "core 1"]);
    let at_barrier = "byId('timeline').data.find((it) => it.name === 'barrier stall').width.join()";
    assert_eq!(page.evaluate(at_barrier), "");
    page.evaluate("byId('cores').querySelectorAll('td button')[1].click() ?? null");
    assert_eq!(page.evaluate(at_barrier), "105");
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn a_small_run_is_drawn_exactly() {
    let folder = Folder::with(&[("tile.tasm", TILE)]);
    let ideal = "--set dram.device=ideal --set dram.bandwidth=64 --set dram.latency=20";
    let mut page = open(&folder, &format!("run tile.tasm {ideal}"));
    assert_eq!(page.texts("#figures dt + dd")[..3], ["428", "1.91×", "15.0%"]);
    // The kernel that docs/report.md works by hand.
    let spans = |trace: usize| {
        format!(
            "{{ const {{ x, width }} = byId('timeline').data[{trace}];
                x.map((x, i) => `${{x - width[i] / 2}}..${{x + width[i] / 2}}`).join(' ') }}"
        )
    };
    assert_eq!(page.evaluate(&spans(0)), "6..70 70..102 280..408 122..186 0..11");
    assert_eq!(page.evaluate(&spans(1)), "9..280 8..122");
    assert_eq!(
        page.evaluate("byId('roofline').data.find((it) => it.name === 'dram').x[0]"),
        65536.0 / 14336.0
    );
    for (plot, marks) in [("timeline", 8), ("roofline", 1), ("stalls", 30), ("energy", 9)] {
        assert_eq!(page.texts(&format!("#{plot} .cartesianlayer .point")).len(), marks, "{plot}");
    }
    assert_eq!(page.texts("#listings td.code"), Vec::from_iter(TILE.lines()));
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn a_run_zooms_and_sorts_and_its_names_stay_text() {
    let folder = Folder::with(&[("<b>.tasm", &layers(1000))]);
    let mut page = open(&folder, "run <b>.tasm --timing-only");
    assert_eq!(page.texts("h1"), ["<b>.tasm"]);
    assert!(page.texts("#timeline .bartext").contains(&HOSTILE.into()));
    assert!(page.texts("#listings td.code").iter().any(|line| line.ends_with(HOSTILE)));
    page.hover("#roofline .scatterlayer .point");
    page.wait_for("document.querySelector('#roofline .hovertext') !== null");
    assert!(page.texts("#roofline .hovertext")[0].starts_with(HOSTILE));

    let order = "#layers td:first-child";
    page.click("#layers th:nth-child(3) button");
    assert_eq!(page.texts(order)[0], "3");
    page.click("#layers th:nth-child(3) button");
    assert_eq!(page.texts(order)[3], "3");

    // Zoomed in far enough, columns give way to instructions.
    let shows_instructions = "byId('timeline').data[0].hovertext.some((it) => it.includes('gemm'))";
    assert_eq!(page.evaluate(shows_instructions), false);
    let whole = page.texts("#window");
    page.drag(TIMELINE, 0.4, 0.5);
    page.wait_for(shows_instructions);
    assert_ne!(page.texts("#window"), whole);
    page.click("#whole");
    page.wait_for(&format!("!{shows_instructions}"));
    assert_eq!(page.texts("#window"), whole);
    page.click("#layers td button");
    page.wait_for(shows_instructions);
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn a_program_that_does_nothing_has_a_page() {
    let mut page = open(&Folder::with(&[("halt.tasm", "halt")]), "run halt.tasm");
    assert_eq!(page.texts(".js-plotly-plot").len(), 4);
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn a_sweep_has_a_front_for_each_amount_of_work() {
    let folder = Folder::with(&[("<b>.arr", DENSE)]);
    let vary = "--vary m=64,4096 --vary dram.size=8B,1MiB,4MiB --vary dram.channels=1,2";
    let mut page = open(&folder, &format!("sweep <b>.arr {vary}"));
    assert_eq!(page.texts("#group option"), ["<b>.arr m=64", "<b>.arr m=4096"]);
    assert_eq!(page.texts("#figures dt + dd")[2], "4");
    assert_eq!(page.texts("#by-area .scatterlayer .point").len(), 4);
    page.evaluate("byId('shade').selectedIndex = 3; byId('shade').onchange(); 0");
    page.wait_for("byId('by-energy').data.map((it) => it.name).join() === ',1,2'");
    assert_clean(page);
    assert_clean(open(&folder, "sweep <b>.arr --vary dram.size=8B"));
}

#[test]
#[ignore = "needs Chromium"]
fn a_unit_has_one_colour_on_all_pages() {
    let folder = Folder::with(&[("tile.tasm", TILE)]);
    let of_trace =
        |plot| format!("byId('{plot}').data.find((it) => it.name === 'dram').marker.color");
    let mut page = open(&folder, "run tile.tasm");
    let dram = page.evaluate(&of_trace("roofline"));
    assert!(dram.as_str().unwrap().starts_with('#'));
    // The first bar of each is the load unit's, or DRAM's.
    for plot in ["timeline", "stalls", "energy"] {
        assert_eq!(
            page.evaluate(&format!("byId('{plot}').data[0].marker.color[0]")),
            dram,
            "{plot}"
        );
    }
    assert_eq!(
        page.texts("#roofline :is(.xtitle, .ytitle)"),
        ["MACs per DRAM byte", "MACs per cycle"]
    );
    let mut page = open(&folder, "sweep tile.tasm --vary dram.channels=1,2");
    assert_eq!(page.evaluate(&of_trace("by-area")), dram);
}

#[test]
#[ignore = "needs Chromium"]
fn the_what_if_table_has_each_trial() {
    let folder = Folder::with(&[("tile.tasm", TILE)]);
    let flags = "tile.tasm --set dram.channels=256 --what-if";
    let report = folder.report(flags);
    let cycles = report["what_if"].as_array().unwrap().iter().map(|it| it["cycles"].to_string());
    let mut page = open(&folder, &format!("run {flags}"));
    assert_eq!(page.texts("#what-if td:nth-child(2)"), Vec::from_iter(cycles));
    assert!(page.texts("#what-if p")[1].starts_with("No result for dram.channels=512"));
    assert_clean(page);
}

#[test]
#[ignore = "needs Chromium"]
fn a_tuning_is_drawn_by_either_method() {
    let folder = Folder::with(&[("<b>.arr", PRODUCT)]);
    let mut page = open(&folder, "tune <b>.arr --max-error 1e-2 -D scale=1000");
    let plans = page.texts("section:has(tr.marked) tbody tr");
    assert!(plans.iter().any(|plan| plan.ends_with("overflow")), "{plans:?}");
    // The chosen plan has a ring as well.
    assert!(page.texts(".scatterlayer .point").len() > plans.len());
    assert_eq!(page.texts(".heatmaplayer image").len(), 1);
    assert_clean(page);

    let mut page = open(&folder, "tune <b>.arr --method points --trials 5 --error-threshold 4e-3");
    assert_eq!(page.texts(".heatmaplayer image, .scatterlayer .js-line").len(), 2);
    assert_clean(page);
}
