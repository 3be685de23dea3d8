use crate::fuzz;

#[test]
#[ignore = "make fuzz"]
fn fuzz_credentials() {
    // No seed names a credential helper, which would be run.
    let seeds = [
        r#"{"auths": {"a.test/b": {"auth": "dTpw", "email": ""}}}"#,
        r#"{"auths": {"https://a.test/v1/": {"identitytoken": "t", "username": "u", "password": "p"}}}"#,
    ];
    let repository = "a.test/b/c".parse().unwrap();
    fuzz::file(&seeds, |path| super::read(path, &repository, drop).is_ok());
}
