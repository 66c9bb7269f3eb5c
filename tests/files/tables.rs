//! CSV, TSV and their kin.

use fastrand::Rng;
use nd4rs::io::{self, Column, Table, TableReader, TableWriter};
use nd4rs::prelude::*;
use nd4rs::{Element, ErrorKind};

use crate::scratch::Scratch;
use crate::support::{array, assert_fails, assert_same, cpu};

const NAN: f64 = f64::NAN;

fn read<T: Element>(reader: TableReader, text: impl AsRef<[u8]>) -> nd4rs::Result<Table<T>> {
    reader.load(Scratch::with("x.csv", text), &cpu())
}

fn plain<T: Element>(text: impl AsRef<[u8]>) -> nd4rs::Result<Table<T>> {
    read(TableReader::new(), text)
}

/// `names` has bars between them, and is empty without a header.
#[track_caller]
fn assert_reads<const N: usize>(reader: TableReader, text: &str, names: &str, rows: &[[f64; N]]) {
    let table = read::<f64>(reader, text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(table.names.unwrap_or_default().join("|"), names, "{text:?}");
    assert_same(&table.values, &array(rows.to_vec(), &cpu()), 0.0, text);
}

#[test]
fn tables_as_people_save_them_read_like_clean_ones() {
    let named = [
        "x,y\n1.5,2\n-3,4e2\n",
        "\u{feff}x;y\r\n1.5;2\r\n-3;400",
        "x;y\r1,5;2\r-3;400,0\r",
        "x\ty\n1.5\t2\n-3\t400\n\n\n",
        "x|y\n1.5|2\n-3|400\n",
        "   x     y\n  1.5 \t 2  \n -3   +400.\n",
        "x , y\n1.5 ,\t2\n-3, 400 \n",
        "\"x\", \"y\"\n\"1.5\", \"2\"\n\"-3\",\" 400\"\n",
        "# made by hand; don't \"edit\n\nx,y\n1.5,2 # first\n  # 9,9\n,\n \n-3,400\n",
        "Results of run 7\nx,y\n1.5,2\n-3,400\n",
        "Results, March, 2020\nSamples,2,ok\n\nx,y\n1.5,2\n-3,400\n",
        "Results;\n;\nx;y\n1.5;2\n-3;400\n",
        "My data\n\nx y\n1.5 2\n-3 400\n",
        "sep=;\nx;y\n1.5;2\n-3;400\n",
        "x,y,\n1.5,2,\n-3,400,\n",
        "x,y\n1.5,2,\n-3,400,\n",
        "x,y,,\n1.5,2\n-3,400\n",
    ];
    let unnamed = [
        "1.5,2\n-3,400",
        "\u{feff}1.5 2\n-3 400\n",
        "\"1.5\";\"2\"\n\"-3\";\"400\"\n",
        "A title\n1.5,2\n-3,400\n",
        "Report, March, 2020\n1.5,2\n-3,400\n",
        "Run number 7\n1.5 2\n-3 400\n",
        "A longer title\n1.5 2\n-3 400\n",
        "# x y\n1.5\t2\t\n-3\t400\t\n",
    ];
    for (names, texts) in [("x|y", &named[..]), ("", &unnamed)] {
        texts.iter().for_each(|text| assert_reads(TableReader::new(), text, names, &[[1.5, 2.0], [-3.0, 400.0]]));
    }
}

#[test]
fn missing_cells_are_nan_and_lose_no_row() {
    let new = TableReader::new;
    assert_reads(new(), "x,y\n,1\nNA,n/a\n#N/A,-inf\n", "x|y", &[[NAN, 1.0], [NAN, NAN], [NAN, f64::NEG_INFINITY]]);
    assert_reads(new(), "NA\tNA\n\t2\n", "", &[[NAN, NAN], [NAN, 2.0]]);
    assert_reads(new(), "1,,\n2,,\n3,4,\n", "", &[[1.0, NAN], [2.0, NAN], [3.0, 4.0]]);
    assert_reads(new(), "x,y\n1,\n2,\n", "x|y", &[[1.0, NAN], [2.0, NAN]]);
    assert_reads(new(), "x\n1\n\"\"\n", "x", &[[1.0], [NAN]]);
    assert_reads(new().columns([1]), "ann,\nbob,2\n", "", &[[NAN], [2.0]]);
    assert_eq!(plain::<f64>("x,y\n").unwrap().values.shape(), [0, 2]);
}

#[test]
fn columns_are_chosen_by_name_or_number() {
    let text = "name,\"mass, in\nkg\",day,n\n\"Smith, \"\"J\"\"\",1.5,2020-01-31,7\nflat 12345 b,NA,2020-02-01,8\n";
    let chosen = || TableReader::new().columns([Column::from("n"), 1.into(), 3.into()]);
    assert_reads(chosen(), text, "n|mass, in\nkg|n", &[[7.0, 1.5, 7.0], [8.0, NAN, 8.0]]);
    assert_reads(TableReader::new().columns(["2020"]), "land,2019,2020\nPeru,1,2\n", "2020", &[[2.0]]);
    let choose = |columns: &[Column], text| read::<f64>(TableReader::new().columns(columns.to_vec()), text);
    assert_fails(choose(&["z".into()], "x,y\n1,2"), ErrorKind::Argument, "the first row has [\"x\", \"y\"]");
    assert_fails(choose(&["x".into()], "x,x\n1,2"), ErrorKind::Argument, "0 and 1 are both named");
    assert_fails(choose(&[2.into()], "1,2"), ErrorKind::Argument, "no column 2: the table has 0 to 1");
    assert_fails(choose(&[], "1,2"), ErrorKind::Argument, "no column is chosen");
    assert_fails(choose(&[0.into()], "1,2\n3"), ErrorKind::Format, "line 2 has 1 cell");
}

#[test]
fn options_settle_what_cannot_be_guessed() {
    let new = TableReader::new;
    assert_reads(new().header(true), "0,1\n2,3\n", "0|1", &[[2.0, 3.0]]);
    assert_reads(new().header(false), "\"0\",\"1\"\n2,3\n", "", &[[0.0, 1.0], [2.0, 3.0]]);
    assert_reads(new().skip_lines(2), "x,\"y\ns,m\n2,3\n", "", &[[2.0, 3.0]]);
    assert_reads(new().comment(b'%'), "#,y\n% note\n2,3\n", "#|y", &[[2.0, 3.0]]);
    assert_reads(new().delimiter(b':'), "2:3\n", "", &[[2.0, 3.0]]);
    assert_reads(new().delimiter(b','), "mass\n1,5\n", "", &[[1.0, 5.0]]);
    assert_reads(new().decimal_comma(true), "mass\n1,5\n", "mass", &[[1.5]]);
    assert_reads(new().decimal_comma(true), "1,5\t2\n", "", &[[1.5, 2.0]]);
    assert_reads(new().decimal_comma(true), "\"1,5\",2\n", "", &[[1.5, 2.0]]);
    assert_fails(read::<f64>(new().delimiter(b'.'), "1.2"), ErrorKind::Argument, "cannot part cells");
}

#[test]
fn other_encodings_are_read() {
    let units = || "\u{feff}µ\ty\r\n1\t2\r\n".encode_utf16();
    let (little, big) = (units().flat_map(u16::to_le_bytes).collect(), units().flat_map(u16::to_be_bytes).collect());
    for bytes in [little, big, b"\xb5,y\n1,2\n".to_vec()] {
        let table = plain::<u8>(bytes).unwrap();
        assert!(table.names.unwrap() == ["µ", "y"] && table.values == array([[1u8, 2]], &cpu()));
    }
}

#[test]
fn errors_name_the_line() {
    for (text, words) in [
        ("x,y\n1,2\n\n# note\n3,abc\n", "line 5, column 1 (\"y\"): \"abc\" is not a number"),
        ("kind,y\rcat,2\r", "line 2, column 0 (\"kind\"): \"cat\""),
        ("1,2x\r\n3,4\r\n", "line 1, column 1: \"2x\""),
        ("x,y\ns,m\n1,2\n", "line 2, column 0"),
        ("a,b\nc,d\n", "line 2, column 0"),
        ("1.2.3\n4\n5\n", "line 1, column 0"),
        ("1,2\n#DIV/0!,4\n", "line 2, column 0: \"#DIV/0!\""),
        ("x,y\n1,2\n3\n", "line 3 has 1 cell, but line 1 has 2"),
        ("1,2\n3,4,5\n6,7,8\n", "line 2 has 3 cells, but line 1 has 2"),
        ("a,b,c,d\n1,2\n3,4\n", "line 2 has 2 cells, but line 1 has 4"),
        ("1,2,\n3,4\n5,6,7\n", "line 2 has 2 cells, but line 3 has 3"),
        ("1,2\n3,\"4\n5,6\n", "line 2 opens a quote"),
        ("1\t1,234\n", "line 1, column 1: \"1,234\" has a comma"),
        ("1,5;2\n1.234;2\n", "line 2, column 0: \"1.234\" has a point among decimal commas"),
        ("mass\n1,5\n2,5\n", "line 1 may be the title"),
        ("1,1e999\n", "1e999 is not a value of f64"),
        ("", "has no table"),
        ("# nothing\n\n", "has no table"),
    ] {
        assert_fails(plain::<f64>(text), ErrorKind::Format, words);
    }
    assert_fails(plain::<f64>("1".repeat(65 << 20)), ErrorKind::Format, "line 1 has over 67108864 bytes");
}

#[test]
fn integers_are_exact_or_refused() {
    let values = plain::<u64>("18446744073709551615,9007199254740993.0,1.2e3,-0.0,TRUE").unwrap().values;
    assert_eq!(values.to_vec().unwrap(), [u64::MAX, (1 << 53) + 1, 1200, 0, 1]);
    for text in ["128", "-129", "1.5", "1.0000000000000000001", "1e400", "nan"] {
        assert_fails(plain::<i8>(text), ErrorKind::Format, "is not a value of i8");
    }
    assert_fails(plain::<u64>("-1"), ErrorKind::Format, "is not a value of u64");
    assert_fails(plain::<bool>("0,2"), ErrorKind::Format, "is not a value of bool");
    assert_fails(plain::<f16>("70000"), ErrorKind::Format, "is not a value of f16");
    assert_fails(plain::<i32>("1,2\n,3"), ErrorKind::Format, "line 2, column 0: the value is missing");
}

#[test]
fn floats_come_back_bit_for_bit() {
    let (file, rng) = (Scratch::new("x.csv"), &mut Rng::with_seed(3));
    fn check<T: Element>(file: &Scratch, values: impl Iterator<Item = T>, width: usize) {
        let x = NDArray::from_vec(values.collect(), [65536 / width, width], &cpu()).unwrap();
        io::save(file, &x).unwrap();
        assert_same(&io::load::<T>(file, &cpu()).unwrap(), &x, 0.0, "csv");
    }
    check(&file, (0..=u16::MAX).map(f16::from_bits), 1);
    check(&file, (0..=u16::MAX).map(bf16::from_bits), 4);
    check(&file, (0..65536).map(|_| f32::from_bits(rng.u32(..))), 64);
    check(&file, (0..65536).map(|_| f64::from_bits(rng.u64(..))), 8192);
}

#[test]
fn names_stay_text() {
    let file = Scratch::new("x.csv");
    TableWriter::new().names(["=A1", "a \"b\", c", "7"]).save(&file, &array([[0.1f32, 1e30, -0.0]], &cpu())).unwrap();
    assert_eq!(file.bytes(), b"\"'=A1\",\"a \"\"b\"\", c\",\"7\"\n0.1,1e30,-0.0\n");

    let names =
        ["#", "2020", "NA", " padded ", "two\nlines", "a;b\tc", "-x", " @y", "'+z", "'tis", "1 # 2", "sep=;", "é"];
    let rng = &mut Rng::with_seed(8);
    for _ in 0..200 {
        let chosen: Vec<_> = (0..rng.usize(1..4)).map(|_| names[rng.usize(..names.len())]).collect();
        let x = NDArray::from_fn([rng.usize(1..4), chosen.len()], &cpu(), |_| rng.i32(..)).unwrap();
        TableWriter::new().names(chosen.clone()).delimiter(b",;\t"[rng.usize(..3)]).save(&file, &x).unwrap();
        let text = String::from_utf8(file.bytes()).unwrap();
        let table = TableReader::new().load::<i32>(&file, &cpu()).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert!(table.names.is_some_and(|names| names == chosen) && table.values == x, "{text:?}");
    }
}

#[test]
fn a_table_that_would_not_read_back_is_not_written() {
    let (file, empty) = (Scratch::new("x.tsv"), NDArray::<f32>::zeros([0, 2], &cpu()).unwrap());
    assert_fails(io::save(&file, &empty), ErrorKind::Shape, "could not be read back");
    assert_fails(TableWriter::new().names(["x"]).save(&file, &empty), ErrorKind::Shape, "1 names for the 2 columns");
    TableWriter::new().names(["x", "y"]).save(&file, &empty).unwrap();
    assert!(file.bytes() == b"\"x\"\t\"y\"\n" && file.load().unwrap().shape() == [0, 2]);
}

#[test]
fn marks_inside_text_cells_are_text() {
    let second = || TableReader::new().columns([1]);
    assert_reads(second(), "v,id,tags\n7,1,a;2020;x\n8,2,b;2021;y\n", "id", &[[1.0], [2.0]]);
    assert_reads(second(), "Title\ntags,v\n101|202|303,5\n404|505|606,6\n", "v", &[[5.0], [6.0]]);
    assert_reads(second(), "color,v\n#ff0000,3\n# a, b\nred,4\n#00ff00,5\n", "v", &[[3.0], [4.0], [5.0]]);
    assert_reads(second(), "address,v\nApt 4 #2,3\nMain St,4 # a, b\n", "v", &[[3.0], [4.0]]);
    assert_reads(second(), "x,v\n#1,2\n3,4\n", "v", &[[4.0]]);
}

#[test]
fn odd_rows_at_the_top_are_not_passed_over() {
    for text in ["S1,2\n3,4,5\n6,7,8\n", "x,2,3\n3,4\n5,6\n"] {
        assert_fails(plain::<f64>(text), ErrorKind::Format, "line ");
    }
    let text = "name,v\nbob,n.a.\n# checked\nal,n.a.\ncy,4\n";
    assert_fails(read::<f64>(TableReader::new().columns([1]), text), ErrorKind::Format, "line 2");
}
