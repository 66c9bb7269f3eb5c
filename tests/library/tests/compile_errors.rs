//! What `#[kernel]` refuses, and where its errors point. `TRYBUILD=overwrite` renews the expected messages.

#[test]
fn what_is_outside_the_subset_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
