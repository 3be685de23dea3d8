use super::challenge::Challenge;
use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_challenges() {
    let seeds = [
        r#"Bearer realm="https://a.test/t",service=a, scope="repository:b:pull,push""#,
        r#"Other a, Basic realm="\"""#,
    ];
    fuzz::text(&seeds, |header| Challenge::choose([header]).is_some());
}
