//! Variables such as `PATH`, whose new value may name the old one.

/// Replaces each `$NAME` or `${NAME}` between the colons of a variable whose name ends in `PATH`. Any other text stays.
pub fn expand(name: &str, written: &str, inherited: &str) -> String {
    let mut inherited = Some(inherited).filter(|value| !value.is_empty());
    let is_reference =
        |part: &str| name.ends_with("PATH") && (part == format!("${name}") || part == format!("${{{name}}}"));
    let parts = written.split(':').filter_map(|part| if is_reference(part) { inherited.take() } else { Some(part) });
    Vec::from_iter(parts).join(":")
}
