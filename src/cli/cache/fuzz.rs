use super::{age, size};
use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_ages_and_sizes() {
    fuzz::text(&["30d", "1.5 w", "5GB", "2MiB", "0"], |text| age(text).is_ok() | size(text).is_ok());
}
