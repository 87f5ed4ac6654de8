use anyhow::Result;

use crate::chart::{self, Sample};
use crate::log::Log;
use crate::target::{Kind, Real, Simulated, Target};
use crate::{exit_status, peaks, play};

const MIB: usize = 1 << 20;
const HEADER: &str = "Thread,Time,Action,Pointer,Size,Stream\n";
const LOG: &str = "Thread,Time,Action,Pointer,Size,Stream
7,23:59:59.000000,allocate,0xa000,4194304,0
7,23:59:59.500000,allocate,0xb000,1001,0x55aa
7,23:59:59.600000,allocate,(nil),0,0
7,23:59:59.700000,allocate failure,(nil),1125899906842624,0
8,00:00:00.000000,free,0xa000,4194304,0x55aa
8,00:00:00.500000,free,(nil),0,0
7,00:00:01.000000,allocate,0xa000,6291456,0
";

fn samples(text: &[u8], target: &impl Target) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    play(&Log::parse(text)?, target, &mut samples).map(|()| samples)
}

fn simulate(text: impl AsRef<[u8]>, limit: Option<usize>) -> Result<(usize, usize)> {
    Ok(peaks(&samples(text.as_ref(), &Simulated::new(limit))?))
}

#[test]
fn peak_live_is_as_requested_and_reserved_is_whole_pages() {
    assert_eq!(simulate(LOG, None).unwrap(), (6 * MIB + 1001, 12 * MIB));
    assert_eq!(simulate(HEADER, None).unwrap(), (0, 0));
}

#[test]
fn limit_moves_pages_and_a_log_that_does_not_fit_exits_with_1() {
    assert_eq!(simulate(LOG, Some(8 * MIB)).unwrap().1, 8 * MIB);
    let error = simulate(LOG, Some(6 * MIB)).unwrap_err();
    assert_eq!(exit_status(&error), 1);
    assert!(format!("{error:#}").contains("line 8 failed: out of memory"), "{error:#}");
}

#[test]
fn log_from_a_spreadsheet_reads_the_same() {
    let quoted = LOG.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\"")));
    let wide = format!("\u{feff}{}", LOG.replace(',', "\t"));
    let forms: [Vec<u8>; 8] = [
        format!("\u{feff}{}", LOG.replace('\n', "\r\n")).into(),
        format!("sep=;\n{}", LOG.replace(',', ";").replace("4194304", "4.194.304")).into(),
        quoted.collect::<String>().replace("1001", "1,001").into(),
        format!("A title\n\n{}", LOG.replace('\n', "\n\n,,,,,\n")).into(),
        LOG.to_uppercase().replace(',', " , ").into(),
        LOG.replace('\n', "\r").replace("1001", "1001.00").into(),
        LOG.replace("1125899906842624", "1.1259E+15").into(),
        wide.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for (place, form) in forms.iter().enumerate() {
        assert_eq!(simulate(form, None).unwrap(), simulate(LOG, None).unwrap(), "form {place}");
    }
}

#[test]
fn broken_row_is_an_error_with_its_line() {
    for (row, cause) in [
        ("1,0,allocate,0xc000,many,0", "the size is \"many\""),
        ("1,0,allocate,0xc000,1.05E+06,0", "not an exact number"),
        ("1,0,allocate,0xc000,1.000,0", "not an exact number"),
        ("1,0,allocate,0xc000,-1,0", "not an exact number"),
        ("1,0,allocate,0xc000,1,024,0", "it has 7 cells"),
        ("1,0,allocate,0xc000,10", "it has 5 cells"),
        ("1,0,borrow,0xc000,1,0", "the action is"),
        ("1,0,allocate,0xb000,1,0", "still live, from line 3"),
        ("1,0,free,0xc000,1,0", "is not live"),
        ("1,0,free,0xb000,1,0", "line 3 allocated 1001"),
    ] {
        let error = simulate(format!("{LOG}\r\n\n{row}\n"), None).unwrap_err();
        let text = format!("{error:#}");
        assert!(text.starts_with("line 11: ") && text.contains(cause), "{text}");
        assert_eq!(exit_status(&error), 2);
    }
    assert!(simulate("", None).unwrap_err().to_string().contains("no header"));
}

#[test]
fn any_number_of_streams_may_follow_each_other_but_not_overlap() {
    let row = |action, n: usize| format!("1,0,{action},{n:#x},256,{n:#x}\n");
    let in_turn: String = (1..3000).map(|n| row("allocate", n) + &row("free", n)).collect();
    assert_eq!(simulate(HEADER.to_owned() + &in_turn, None).unwrap(), (256, 2 * MIB));
    let at_once =
        ["allocate", "free"].map(|action| (1..3000).map(|n| row(action, n)).collect::<String>());
    let error = simulate(HEADER.to_owned() + &at_once.concat(), None).unwrap_err();
    assert!(error.to_string().contains("more than 1024 streams"), "{error}");
}

#[test]
fn chart_shows_the_peaks_and_crosses_midnight() {
    let svg = chart::draw(&samples(LOG.as_bytes(), &Simulated::new(None)).unwrap());
    for part in ["live, peak 6.00 MiB", "reserved, peak 12.00 MiB", ">2.000 s<", "V0.0h1V300z"] {
        assert!(svg.contains(part), "{part}");
    }
    assert!(!chart::draw(&[]).contains("NaN"));
}

#[test]
#[ignore = "needs a CUDA device"]
fn log_plays_on_real_resources() {
    let play_on = |kind| peaks(&samples(LOG.as_bytes(), &Real::new(kind, None).unwrap()).unwrap());
    for kind in [Kind::Pool, Kind::Async] {
        let (live, reserved) = play_on(kind);
        assert!(live == 6 * MIB + 1001 && reserved >= live, "{live} live, {reserved} reserved");
    }
    #[cfg(feature = "expandable")]
    assert_eq!(play_on(Kind::Expandable), simulate(LOG, None).unwrap());
}
